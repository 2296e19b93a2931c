"""Service, release and environment: from arguments, OpenTelemetry's settings or the platform."""

import os

from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.trace import get_tracer_provider

from turnscope_agent.recorder.options import Options

SERVICE, RELEASE, ENVIRONMENT = "service.name", "service.version", "deployment.environment.name"


def describe_service(options: Options, app_name: str) -> Resource:
    # The app's own tracing comes second, so that its spans and ours name one service.
    sources = (OTELResourceDetector().detect(), getattr(get_tracer_provider(), "resource", None))

    def configured(*keys: str) -> str | None:
        values = (source.attributes.get(key) for source in sources if source for key in keys)
        known = (str(value) for value in values if value)
        return next((value for value in known if not value.startswith("unknown_service")), None)

    attributes = {
        SERVICE: options.service
        or configured(SERVICE)
        or _first_set("K_SERVICE", "CLOUD_RUN_JOB", "AWS_LAMBDA_FUNCTION_NAME")
        or app_name,
        RELEASE: options.release
        or configured(RELEASE)
        or _first_set(
            "GOOGLE_CLOUD_AGENT_ENGINE_RUNTIME_REVISION_ID",
            "K_REVISION",
            "AWS_LAMBDA_FUNCTION_VERSION",
        ),
        ENVIRONMENT: options.environment or configured(ENVIRONMENT, "deployment.environment"),
    }
    named = {key: str(value) for key, value in attributes.items() if value}
    return sources[0].merge(Resource(named))


def _first_set(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)
