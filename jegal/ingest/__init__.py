"""Sources and manifests; one recording becomes corpus rows."""
