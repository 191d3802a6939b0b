"""Translation over HTTP, in LibreTranslate's protocol."""
