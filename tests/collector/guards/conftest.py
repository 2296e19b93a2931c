from tests.support.adk import no_hidden_faults  # noqa: F401 (an automatic fixture)
