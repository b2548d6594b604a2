"""Policies that many scenarios share. Gate.write_policy adds [proxy], [hosts] and a default profile."""


def api_with(credential="", rule=""):
    """The credential `api`, usable for anything on api.test, with more lines for it and for its rule."""
    return f"""
        [credential api]
        host = api.test
        {credential}

        [rule api]
        host = api.test
        credential = api
        {rule}
    """


API = api_with()

TWO_APIS = API + """
    [credential other]
    host = other.test

    [rule other]
    host = other.test
    credential = other
"""

# No credentials, and api.test both with and without TLS.
OPEN = """
    [rule open]
    host = api.test, http://api.test
"""
