"""`resource`: this object, or each object that a selector matches, exists and its status is current."""

from sidecar.checks.resource.check import ResourceCheck as ResourceCheck
