"""The bundled local objectives."""
