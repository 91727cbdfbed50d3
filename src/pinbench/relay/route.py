"""The proxy and the certificates that the user's variables name."""

import os
import ssl
import urllib.request

from yarl import URL

from pinbench.errors import RefusedError

_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


def proxy_for(url: URL) -> str | None:
    # Not aiohttp's trust_env, which would also send what ~/.netrc holds.
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None
    if "://" not in proxy:
        return f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise RefusedError(
            f"Only an HTTP proxy can lead to the provider. Set {url.scheme.upper()}_PROXY to one, "
            f"or add {url.host} to NO_PROXY."
        )
    return proxy


def trust() -> ssl.SSLContext:
    context = ssl.create_default_context()
    for variable in _CA_VARIABLES:
        if path := os.environ.get(variable):
            try:
                context.load_verify_locations(
                    **{"capath" if os.path.isdir(path) else "cafile": path}
                )
            except OSError as error:
                raise RefusedError(
                    f"{variable} names {path}, where no certificate can be read. Mend or unset it."
                ) from error
    return context
