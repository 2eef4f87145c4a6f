"""How long weak evidence may delay the gate, in seconds. See docs/webhooks.md for the whole table."""

# For a webhook that answers a made-up review with an error, or that fails open. It is enough for the caches of
# an operator to fill, and it is short because the webhook may be healthy.
SHORT = 10.0
# For what other programs are still setting up. The API server can take 30 s to find a policy's parameter kind.
LONG = 60.0
