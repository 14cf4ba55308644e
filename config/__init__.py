"""Settings models, rig files and the plain data that drivers and pipelines share."""
