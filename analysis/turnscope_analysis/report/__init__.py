"""The report on a day or a month: `build` gathers it, `wording` words it, `render` lays it out."""
