apiVersion: v2
name: readygate
description: Templates that gate an operator's pod on its CRDs and webhooks
type: library
version: 0.3.0
