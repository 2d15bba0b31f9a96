"""How much less evidence rows hold if they depend on their neighbours, or on their unit."""
