"""The early route: lets the API server reach this pod before it is Ready, so that a dry run can prove the route."""
