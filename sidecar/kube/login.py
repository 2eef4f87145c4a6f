"""Runs the credential plugin that a kubeconfig names under `exec`, and keeps its answer until that expires."""

import asyncio
import os
import time
from contextlib import suppress
from datetime import datetime
from subprocess import DEVNULL, PIPE
from typing import Any

import msgspec

from sidecar.base.clock import NEVER
from sidecar.base.errors import UsageError
from sidecar.base.not_ready import NoCredentials
from sidecar.kube.access import LoginTimer
from sidecar.kube.kubeconfig import decode

# Seconds before the plugin is run again after it has failed, or after the API server has refused its new credential.
RETRY_AFTER = 5.0


class Credential(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _Answer(msgspec.Struct, rename="camel"):
    api_version: str
    status: Credential


class Plugin(msgspec.Struct):
    """How to run a credential plugin."""

    command: list[str]
    variables: dict[str, str]
    api_version: str
    interactive_mode: str
    install_hint: str
    cluster: dict[str, Any] | None  # Only if the plugin has asked for it.


class Login:
    """All requests share one run of the plugin. The run goes on even if a request gives up."""

    def __init__(self, plugin: Plugin, timer: LoginTimer) -> None:
        self.plugin = plugin
        self._timer = timer
        self._run: asyncio.Task[Credential] | None = None
        self._obtained_at = 0.0
        self._expires_at = 0.0

    @property
    def has_expired(self) -> bool:
        return time.time() >= self._expires_at

    async def credential(self) -> Credential:
        if not self._run or (self._run.done() and self.has_expired):
            self._run = asyncio.create_task(self._obtain())
            self._run.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._run)

    def was_refused(self) -> None:
        self._expires_at = min(self._expires_at, self._obtained_at + RETRY_AFTER)

    async def close(self) -> None:
        if self._run:
            self._run.cancel()
            await asyncio.wait([self._run])

    async def _obtain(self) -> Credential:
        try:
            with self._timer.running():
                credential = self._parse(await self._output())
        finally:
            self._obtained_at = time.time()
            self._expires_at = self._obtained_at + RETRY_AFTER
        expires_at = credential.expiration_timestamp.timestamp() if credential.expiration_timestamp else NEVER
        # If the clocks disagree, a new credential can seem to have expired. Then the API server decides.
        self._expires_at = expires_at if expires_at > self._obtained_at else NEVER
        return credential

    async def _output(self) -> bytes:
        plugin = self.plugin
        is_interactive = plugin.interactive_mode != "Never" and os.isatty(0)
        if plugin.interactive_mode == "Always" and not is_interactive:
            raise self._error("needs a terminal, and standard input is not one", "log in from a terminal first")
        spec = {"interactive": is_interactive} | ({"cluster": plugin.cluster} if plugin.cluster else {})
        question = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
        variables = os.environ | plugin.variables | {"KUBERNETES_EXEC_INFO": question.decode()}
        try:  # Standard error is shared, so that the user sees the plugin's prompts.
            process = await asyncio.create_subprocess_exec(
                *plugin.command, env=variables, stdin=None if is_interactive else DEVNULL, stdout=PIPE
            )
        except OSError as error:
            hint = " ".join(plugin.install_hint.split()) or "install it"
            raise self._error(f"cannot be started: {error.strerror}", hint) from None
        try:
            output, _ = await process.communicate()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        if process.returncode:
            raise self._error(f"exited with code {process.returncode}", "read the plugin's message, and log in again")
        return output

    def _parse(self, output: bytes) -> Credential:
        remedy = "check `exec` in the kubeconfig"
        try:
            answer = decode(output, _Answer, "its output")
        except UsageError as error:
            raise self._error(f"did not print an ExecCredential: {error}", remedy) from None
        if answer.api_version != self.plugin.api_version:
            raise self._error(f"answered with {answer.api_version}, not with {self.plugin.api_version}", remedy)
        credential = answer.status
        if not (credential.token or (credential.client_certificate_data and credential.client_key_data)):
            raise self._error("gave neither a token nor a certificate with its key", remedy)
        return credential

    def _error(self, problem: str, remedy: str) -> NoCredentials:
        return NoCredentials("NoCluster", f"the credential plugin {self.plugin.command[0]} {problem}", remedy)
