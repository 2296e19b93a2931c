"""Stores a long-lived trace turn by turn, so that its length costs nothing.

Such a trace is *split* into parts: one for each turn, and one for each subtree that is in no turn.
New spans are derived with the few parts that they can change or depend on, which gives the rows
that deriving the whole trace would. Each part expires, and can be forgotten, on its own.

`parts` says what a part is, `links` how parts find each other, `cutting` how spans become parts,
`lookup` how stored ones are read, `working_set` which of them new spans need, `revision` how they
are replaced, and `refusals` what becomes of spans whose part has expired or is too large.
"""
