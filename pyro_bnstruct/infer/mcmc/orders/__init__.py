"""A ladder of node orders, which carries graphs between modes that differ in many edges."""
