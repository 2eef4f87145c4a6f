"""`admission`: each webhook of this validating or mutating configuration answers a dry-run review."""

import asyncio
import math
from collections.abc import Iterator
from functools import partial
from typing import Literal

from sidecar import Check, Context, Install, NotReady, Permission, Port, Resource, Unknown, all_of, is_dns_name
from sidecar.checks.objects import (
    WATCH,
    WEBHOOK_CONFIGURATIONS,
    AdmissionWebhook,
    WebhookConfiguration,
    is_test_webhook,
)
from sidecar.checks.replacement import read_rollout, report_missing
from sidecar.checks.selectors import check_selector
from sidecar.checks.webhooks import destinations, reviews
from sidecar.checks.webhooks.evidence import Evidence, Meaning, Source, weigh
from sidecar.checks.webhooks.known import record_webhooks
from sidecar.plugin.shared import KnownWebhook

# Each open TLS connection takes 0.3 MiB, and some operators have dozens of webhooks.
CALLS_AT_ONCE = 8


class AdmissionCheck(Check, frozen=True):
    name: str = ""
    port: Port | None = None
    require: tuple[Literal["validating", "mutating"], ...] = ()
    selector: str = ""
    services: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if bool(self.name) == bool(self.selector):
            raise ValueError("give either the configuration's `name` or a `selector`")
        if self.selector:
            check_selector(self.selector)
        elif not is_dns_name(self.name):
            raise ValueError(f"{self.name!r} cannot be a webhook configuration's name; copy its metadata.name")
        destinations.check_services(self.services)

    def label(self) -> str:
        return self.name or self.selector

    def permissions(self, install: Install) -> Iterator[Permission]:
        for resource in WEBHOOK_CONFIGURATIONS.values():
            yield resource.permission(WATCH, self.name)
            if not self.port:
                yield from destinations.permissions(install, resource, self.name)

    async def probe(self, context: Context) -> None:
        await read_rollout(context)
        namespace = await context.namespace()
        found = {
            sort: configurations
            for sort, resource in WEBHOOK_CONFIGURATIONS.items()
            if (configurations := await self._read(context, resource, namespace))
        }
        missing = [sort for sort in self.require if sort not in found]
        if missing or not found:
            subject = self.name or f"that matches {self.selector}"
            cause = f"there is no {' or '.join(missing or WEBHOOK_CONFIGURATIONS)} webhook configuration {subject}"
            remedy = f"install the configuration, or check the {'name' if self.name else 'selector and `services`'}"
            report_missing(context, NotReady("ConfigurationNotFound", cause, remedy, poll=False))
        hooks = [(sort, hook) for sort, listed in found.items() for each in listed for hook in each.webhooks]
        if found and not hooks:
            _wait_to_be_filled_in(context, NotReady("NoWebhooks", "the configuration has no webhooks yet"))
        known: list[KnownWebhook] = []
        hooks = [(sort, hook) for sort, hook in hooks if self._covers(hook, namespace)]
        turns = asyncio.Semaphore(CALLS_AT_ONCE)

        async def probe_in_turn(sort: str, hook: AdmissionWebhook) -> None:
            async with turns:
                await self._probe_webhook(context, hook, sort == "mutating", known)

        if len(hooks) > CALLS_AT_ONCE:
            context.allow_time(math.inf)  # Each call has a timeout of its own.
        await all_of(probe_in_turn(sort, hook) for sort, hook in hooks)
        record_webhooks(context, known)
        await self.after_direct_calls(context, [hook for _, hook in hooks])

    async def after_direct_calls(self, context: Context, webhooks: list[AdmissionWebhook]) -> None:
        """For a subclass that tests more."""

    async def _read(self, context: Context, resource: Resource, namespace: str) -> list[WebhookConfiguration]:
        if self.name:
            named = await context.get(resource, self.name, into=WebhookConfiguration)
            return [named] if named else []
        # The selector can also match the configurations of the same operator in another namespace.
        return [
            configuration
            for configuration in await context.select(resource, self.selector, into=WebhookConfiguration)
            if not configuration.webhooks or any(self._covers(hook, namespace) for hook in configuration.webhooks)
        ]

    def _covers(self, hook: AdmissionWebhook, namespace: str) -> bool:
        if is_test_webhook(hook.name):
            return False
        service = hook.client_config.service
        return not self.services or not service or (service.namespace == namespace and service.name in self.services)

    async def _probe_webhook(
        self, context: Context, hook: AdmissionWebhook, is_mutating: bool, known: list[KnownWebhook]
    ) -> None:
        from sidecar.checks.webhooks.call import Call, PathNotFound

        subject = reviews.subject_for(hook.rules or [], await context.resources())
        if not subject:
            _wait_to_be_filled_in(context, NotReady("NoRules", f"webhook {hook.name} has no rules yet"))
            return
        review = reviews.admission_review(hook, subject, await context.namespace())
        call = Call(hook.client_config, review, hook.timeout_seconds)
        has_delayed = False
        try:
            await call.run(context, self.port)
        except NotReady as error:
            error.cause = f"webhook {hook.name}: {error.cause}"
            if isinstance(error, Unknown):
                raise
            # An operator may serve no path for a kind that is not installed. The API server never calls that path.
            is_unused = isinstance(error, PathNotFound) and not subject.is_served
            has_answered = isinstance(error, reviews.ReviewFailed)
            meaning = Meaning.ADMISSION_ERROR if has_answered else Meaning.WEBHOOK_UNREACHABLE
            evidence = Evidence(Source.DIRECT_CALL, meaning, is_optional=hook.fails_open or is_unused)
            weigh(context, error, evidence, f"{hook.name} {is_mutating}")
            has_delayed = True
        is_called_for = partial(hook.covers, "CREATE")
        known.append(
            KnownWebhook(hook.name, call.own_service, is_called_for, has_delayed, is_mutating, hook.fails_open)
        )


def _wait_to_be_filled_in(context: Context, error: NotReady) -> None:
    """Some operators fill in their webhooks at run time."""
    weigh(context, error, Evidence(Source.DIRECT_CALL, Meaning.NOT_CONFIGURED), error.cause)
