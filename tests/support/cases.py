"""Many small traces, each a service of its own, so that one run of the models checks them all."""

from tests.support.traces import Trace


class Cases(dict):
    """By the name of the function that built it: a trace, and the rows expected of it."""

    def case(self, *expected):
        def build(function):
            function(trace := Trace(service=function.__name__))
            self[function.__name__] = (trace, list(expected))

        return build
