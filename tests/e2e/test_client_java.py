"""The manual's recipe for Java, which reads neither the proxy variables nor a PEM bundle."""

import shutil
from pathlib import Path

import pytest

FETCH = Path(__file__).parent / "clients/Fetch.java"


@pytest.mark.skipif(not shutil.which("javac"), reason="no JDK")
def test_java_with_a_trust_store_and_a_proxy_login_gets_its_key_swapped(gate, origin):
    done = gate.launch().run("sh", "-ec", """
        keytool -importcert -noprompt -file "${SSL_CERT_FILE%/*}/ca.pem" \
            -keystore trust.p12 -storepass changeit
        java -Djavax.net.ssl.trustStore=trust.p12 -Djavax.net.ssl.trustStorePassword=changeit \
            -Djdk.http.auth.tunneling.disabledSchemes= "$0" https://api.test/
    """, FETCH)
    assert done.stdout == "HTTP_2 ok\n"
    assert origin.last.headers["Authorization"] == f"Bearer {gate.keys['api']}"
