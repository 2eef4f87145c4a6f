"""One structured log, on standard error."""

import logging
import sys
from contextlib import suppress

import structlog

from sidecar.base import debug
from sidecar.base.errors import describe
from sidecar.serve.settings import Settings

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


class _Output:
    """A log that cannot be written must not stop the checks."""

    def write(self, line: str) -> None:
        with suppress(OSError):
            print(line, file=sys.stderr, flush=True)

    debug = info = warning = error = write


class _OtherLoggers(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.name == debug.logger.name:
            log.debug(record.msg, **{key: value for key, value in vars(record)["fields"].items() if value != ""})
            return
        error = record.exc_info and record.exc_info[1]
        log.warning(record.getMessage(), logger=record.name, **({"cause": describe(error)} if error else {}))


def configure(settings: Settings) -> None:
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            structlog.processors.JSONRenderer()
            if settings.log_format == "json"
            else structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), sort_keys=False),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        logger_factory=_Output,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_OtherLoggers()], level=logging.WARNING)
    debug.logger.setLevel(settings.log_level.upper())
    logging.getLogger("aiohttp.server").disabled = True  # Anyone can send nonsense to the port.
