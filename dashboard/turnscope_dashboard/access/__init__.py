"""Who is there, and what they may do.

`door` admits each request and stamps it with the visitor. A page asks `visitor` who that is.
"""
