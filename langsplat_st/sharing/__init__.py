"""A scene as one web page, which a browser draws with no server and no network."""
