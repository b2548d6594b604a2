"""The manifests of conf/deploy/kubernetes: their commands in stand-in pods, and a real kube-apiserver."""

import base64
import json
import re
import secrets
import shutil
import time
import uuid

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from harness import wait_for
from harness.cluster import ISSUER, Cluster, free_port
from harness.laptop import has_user_namespaces
from harness.manual import CHECKOUT
from harness.pods import MANIFESTS, Pod, containers, manifest

SERVICE = manifest("nodes/service.yaml", "Service")["spec"]
NODE = manifest("nodes/deployment.yaml", "Deployment")["spec"]["template"]
AGENT = manifest("agent-pod.yaml", "Pod")
POLICY = (MANIFESTS / "nodes/keygate.ini").read_text()
MODELS = "https://api.anthropic.com/v1/models"


def test_the_manifests_agree_with_each_other():
    node, agent = containers(NODE["spec"])["keygate"], AGENT["spec"]
    ports = [each["containerPort"] for each in node["ports"]]
    assert ports == [each["port"] for each in SERVICE["ports"]]
    assert ports == [int(port) for port in re.findall(r"listen = 0.0.0.0:(\d+)", POLICY)]
    assert [each["ip"] for each in agent["hostAliases"]] == [SERVICE["clusterIP"]]

    fence = manifest("agents/network-policy.yaml", "NetworkPolicy")["spec"]
    [way_out] = fence["egress"]
    [peer] = way_out["to"]
    assert fence["podSelector"] == {} and fence["policyTypes"] == ["Ingress", "Egress"]
    assert "ingress" not in fence
    assert peer["podSelector"]["matchLabels"] == NODE["metadata"]["labels"] and peer["namespaceSelector"]
    assert [each["port"] for each in way_out["ports"]] == ports

    draining = 60 * int(re.search(r"shutdown_timeout = (\d+)m\n", POLICY)[1])
    waiting = node["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert NODE["spec"]["terminationGracePeriodSeconds"] > waiting + draining
    user = re.search(r"(?m)^USER (\d+)", (CHECKOUT / "conf/deploy/Containerfile").read_text())[1]
    assert NODE["spec"]["securityContext"]["runAsUser"] == int(user)


class Site:
    """The Secrets and addresses that the manual has you provide, and the pods that use them."""

    def __init__(self, gate, database, authority, origin):
        self.gate, self.database, self.authority, self.origin = gate, database, authority, origin
        self.ports, self.pods = {"8080": free_port(), "8081": free_port()}, []

    def localise(self, text):
        text = re.sub(r":(808[01])\b", lambda port: f":{self.ports[port[1]]}", text)
        return text.replace("0.0.0.0", "127.0.0.1").replace(SERVICE["clusterIP"], "127.0.0.1")

    def pod(self, name, spec, files):
        folder = self.gate.folder / uuid.uuid4().hex
        self.pods.append(Pod(self.gate.program, folder, name, spec, files, self.localise))
        return self.pods[-1]

    def start_node(self, spec, policy):
        """`policy` has the files of the ConfigMap."""
        certificate = self.authority.mint(("keygate.keygate.svc",), 30).read_text()
        ours = f"[proxy]\nupstream_ca = origin.pem\ndns = {self.gate.settings['dns']}\n"
        text = policy["keygate.ini"].replace("[proxy]\n", ours)
        text += f"[hosts]\napi.anthropic.com = {self.origin.address}\n"
        self.node = self.pod("keygate-5d9c7b-x7k2p", spec, {
            "policy": {**policy, "keygate.ini": text, "origin.pem": self.authority.root_file.read_text()},
            "store": {"url": self.database + "\n",
                      "master.key": base64.b64encode(secrets.token_bytes(32)).decode()},
            "admin-tls": {"tls.crt": certificate, "tls.key": certificate}})
        self.node.run("init")
        self.server = self.node.start("keygate")
        self.server.wait_until_ready()
        self.key = self.gate.new_key()
        self.admin("secret", "add", "anthropic", stdin=self.key)

    def admin(self, *arguments, **options):
        """As with `kubectl exec`."""
        return self.node.run("keygate", *arguments, **options).stdout

    def agent(self, spec, token, name="agent"):
        return self.pod(name, spec,
                        {"identity": {"token": token, "ca.pem": self.authority.root_file.read_text()}})

    def call(self, agent):
        """The status of a call from the agent's container."""
        script = f'curl -so /dev/null -w "%{{http_code}}" -H "x-api-key: $ANTHROPIC_API_KEY" {MODELS}; true'
        return int(agent.run("agent", "sh", "-c", script).stdout)

    def live_a_pods_life(self, agent):
        agent.run("sandbox")
        saved = (agent.folder / "environment/with-env").read_text()
        agent.run("sandbox")
        assert (agent.folder / "environment/with-env").read_text() == saved
        holder = agent.start("hold")
        wait_for(lambda: "Holding" in holder.stdout, lambda: holder.stderr)

        assert json.loads(agent.run("agent").stdout)["profile"] == "agent"
        assert self.call(agent) == 200 and self.origin.last.headers["x-api-key"] == self.key
        token = (agent.folder / "identity/token").read_text().strip()
        everything = agent.run("agent", "sh", "-c", "env; cat /keygate/*; test ! -e /run/keygate").stdout
        assert token not in everything and self.key not in everything
        asked = agent.run("agent", "curl", "-sk", "--noproxy", "*", "-w", "%{http_code}",
                          self.localise("https://keygate.keygate.svc:8081/v1/sandboxes"))
        assert asked.stdout.endswith("401")

        assert agent.stop(holder) == 0
        assert self.call(agent) != 200


@pytest.fixture
def site(homes, postgres, authority, origin):
    if not has_user_namespaces():
        pytest.skip("needs unprivileged user namespaces, which are not available")
    made = Site(homes(quick=True), postgres.new_database(), authority, origin)
    yield made
    for pod in made.pods:
        pod.close()


def test_the_manifests_commands_give_a_pod_a_sandbox_for_its_life(site):
    key = rsa.generate_private_key(65537, 2048)
    public = {**json.loads(jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key())), "kid": "one"}
    site.start_node(NODE["spec"],
                    {"keygate.ini": POLICY, "cluster-keys.json": json.dumps({"keys": [public]})})
    claims = {"iss": ISSUER, "aud": ["keygate"], "sub": "system:serviceaccount:agents:agent",
              "iat": int(time.time()), "exp": int(time.time()) + 600,
              "kubernetes.io": {"pod": {"uid": str(uuid.uuid4())}}}
    site.live_a_pods_life(site.agent(AGENT["spec"], jwt.encode(claims, key, "RS256", {"kid": "one"})))
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"]:
        path = containers(NODE["spec"])["keygate"][probe]["httpGet"]["path"]
        site.pods[-1].run("agent", "curl", "-fk", "--noproxy", "*", "-H", "Host: 10.244.1.7:8081",
                          site.localise(f"https://127.0.0.1:8081{path}"))

    assert site.node.stop(site.server) == 0
    (site.node.folder / "scratch/log").write_text(site.server.stdout)
    checked = json.loads(site.admin("log", "verify", "--shipped", "--file", "/tmp/log", "--json"))
    assert [(row["node"], row["result"]) for row in checked["nodes"]] == [(site.node.name, "intact")]


@pytest.fixture
def cluster(tmp_path, authority):
    made = Cluster(tmp_path / "cluster", authority)
    try:
        made.start()
        yield made
    finally:
        made.close()


@pytest.mark.kubernetes
def test_a_real_api_server_accepts_the_manifests_and_its_token_gets_a_sandbox(cluster, site):
    copy = shutil.copytree(MANIFESTS, cluster.folder / "manifests")
    (copy / "nodes/cluster-keys.json").write_text(cluster.kubectl("get", "--raw", "/openid/v1/jwks").stdout)
    for folder in ["nodes", "agents"]:
        cluster.kubectl("apply", "--validate=strict", "-k", copy / folder)

    # No controller runs, so the node's pod is made here. Pod Security judges pods, and not Deployments.
    cluster.kubectl("create", "serviceaccount", "-n", "keygate", "default")
    template = cluster.get("keygate", "deployment", "keygate")["spec"]["template"]
    cluster.create({**template, "apiVersion": "v1", "kind": "Pod",
                    "metadata": {"name": "node", "namespace": "keygate"}})
    for name in ["agent", "twin"]:
        cluster.create({**AGENT, "metadata": {**AGENT["metadata"], "name": name}})
    as_root = {**AGENT, "metadata": {**AGENT["metadata"], "name": "root"},
               "spec": {**AGENT["spec"], "securityContext": {}}}
    assert "violates PodSecurity" in cluster.create(as_root, status=1).stderr
    assert "unknown field" in cluster.create({**as_root, "spek": {}}, status=1).stderr

    spec = cluster.get("agents", "pod", "agent")["spec"]
    [projection] = [source["serviceAccountToken"] for volume in spec["volumes"]
                    for source in volume.get("projected", {}).get("sources",
                                                                  []) if "serviceAccountToken" in source]

    def token(pod, audience=projection["audience"]):
        return cluster.kubectl("create", "token", "-n", "agents", spec["serviceAccountName"], "--audience",
                               audience,
                               f"--duration={projection['expirationSeconds']}s", "--bound-object-kind=Pod",
                               "--bound-object-name", pod).stdout

    [settings] = [volume["configMap"]["name"]
                  for volume in template["spec"]["volumes"] if "configMap" in volume]
    policy = cluster.get("keygate", "configmap", settings)["data"]
    site.start_node(cluster.get("keygate", "pod", "node")["spec"], policy)

    assert "audience" in site.agent(spec, token("agent", ISSUER)).run("sandbox", status=1).stderr
    assert json.loads(site.admin("sandbox", "list", "--json")) == []

    agent, twin = site.agent(spec, token("agent")), site.agent(spec, token("twin"), name="twin")
    agent.run("sandbox")
    [made] = json.loads(site.admin("sandbox", "list", "--json"))
    assert made["owner"] == "pod-" + cluster.get("agents", "pod", "agent")["metadata"]["uid"]
    twin.run("sandbox")
    for name in ["agent", made["name"]]:
        twin.run("sandbox", "sandbox", "env", name, status=1)
        twin.run("sandbox", "sandbox", "revoke", name, status=1)
    site.live_a_pods_life(agent)
    assert site.call(twin) == 200

    printed = site.admin("sandbox", "create", "plain", "--profile", "agent", "--format", "k8s")
    cluster.kubectl("create", "--validate=strict", "-n", "agents", "-f", "-", stdin=printed)
