"""The file of a posterior. `schema.py` declares it, and `migrations.py` upgrades older versions."""
