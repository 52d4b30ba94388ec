"""The bundled methods. Each uses netsim's public names alone, as a user's own would."""
