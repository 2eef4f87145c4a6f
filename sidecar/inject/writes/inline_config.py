"""The configuration as the value of a variable. The kubelet expands `$(NAME)` there, and turns `$$` into `$`."""

import glob
import re
from collections import Counter

from sidecar.checks.crd import CrdCheck
from sidecar.config import loading
from sidecar.config.loading import Config
from sidecar.inject.reads.earlier_run import Earlier, unescape
from sidecar.inject.writes.yaml_text import block_text

# Bytes. Linux refuses to start a process that has a variable longer than 128 KiB.
MAX_BYTES = 120 << 10


def inline_value(config: Config, earlier: Earlier) -> str:
    if earlier.value and _contents(config) == _contents(earlier.config):
        text = unescape(earlier.value)  # With any comments that the user has added.
    else:
        settings = {"deployment": config.deployment, "earlyRoute": list(config.early_route)}
        settings = {key: value for key, value in settings.items() if value}
        text = block_text(settings | {"checks": [check.to_config() for check in config.checks]})
    value = text.replace("$", "$$")
    # A `$(NAME)` that the user wrote into the earlier value is meant for the kubelet, and stays as it is.
    for reference in set(re.findall(r"\$\(\w+\)", earlier.value.replace("$$", ""))):
        value = value.replace(f"${reference}", reference)
    if (size := len(value.encode())) > MAX_BYTES:
        raise ValueError(
            f"the checks take {size >> 10} KiB, and a variable can hold {MAX_BYTES >> 10} KiB; leave out some that you "
            f"can do without (--skip '{_largest_part(config)}' saves most), or use `readygate wait` in place of a gate"
        )
    loading.parse(text, "the checks that the input needs")  # The sidecar must not exit on them.
    return value


def _contents(config: Config) -> object:
    return config.deployment, set(config.early_route), {check.name: check for check in config.checks}


def _largest_part(config: Config) -> str:
    """A pattern for one check, or for the CRDs of one group."""
    sizes: Counter[str] = Counter()
    for configured in config.checks:
        name = glob.escape(configured.name)
        pattern = re.sub(r"^crd/[^.]+", "crd/*", name) if isinstance(configured.check, CrdCheck) else name
        sizes[pattern] += len(block_text(configured.to_config()))
    return sizes.most_common(1)[0][0]
