"""A real kube-apiserver and etcd on loopback, with no kubelet. tools/install-kubernetes installs them."""

import json
import secrets
import subprocess

from cryptography.hazmat.primitives.asymmetric import rsa

from .certificates import private_pem
from .manual import CHECKOUT
from .ports import closed_port
from .waiting import PATIENCE, wait_for

PROGRAMS = CHECKOUT / "build/kubernetes/bin"
ISSUER = "https://kubernetes.default.svc.cluster.local"  # as kubeadm sets it


def free_port():
    with closed_port() as sock:
        return sock.getsockname()[1]


class Cluster:
    def __init__(self, folder, authority):
        self.folder, self.authority, self.processes = folder, authority, []
        self.port, self.token = free_port(), secrets.token_hex(16)
        folder.mkdir()

    def start(self):
        store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        signer, tokens = self.folder / "signer.key", self.folder / "tokens.csv"
        signer.write_bytes(private_pem(rsa.generate_private_key(65537, 2048)))
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        serving = self.authority.mint(("127.0.0.1",), 1)
        self._spawn("etcd", data_dir=self.folder / "etcd-data", listen_client_urls=store,
                    advertise_client_urls=store,
                    listen_peer_urls=peers, initial_advertise_peer_urls=peers,
                    initial_cluster=f"default={peers}")
        self._spawn("kube-apiserver", etcd_servers=store, bind_address="127.0.0.1", secure_port=self.port,
                    advertise_address="127.0.0.1", endpoint_reconciler_type="none", tls_cert_file=serving,
                    tls_private_key_file=serving, token_auth_file=tokens, authorization_mode="RBAC",
                    service_cluster_ip_range="10.96.0.0/12", service_account_issuer=ISSUER,
                    service_account_key_file=signer, service_account_signing_key_file=signer)
        wait_for(lambda: self.kubectl("get", "--raw", "/readyz", status=None).returncode == 0,
                 (self.folder / "kube-apiserver.log").read_text, patience=6 * PATIENCE, interval=1)

    def _spawn(self, program, **flags):
        with (self.folder / f"{program}.log").open("w") as log:
            words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
            self.processes.append(subprocess.Popen([PROGRAMS / program, *words], env={}, stdout=log,
                                                   stderr=log))

    def kubectl(self, *arguments, stdin="", status=0):
        command = [PROGRAMS / "kubectl", "--server", f"https://127.0.0.1:{self.port}", "--token", self.token,
                   "--certificate-authority", self.authority.root_file, "--warnings-as-errors", *arguments]
        done = subprocess.run(command, env={"HOME": str(self.folder)}, cwd=self.folder, input=stdin,
                              text=True,
                              capture_output=True, timeout=2 * PATIENCE)
        assert status is None or done.returncode == status, done.stdout + done.stderr
        return done

    def create(self, item, *flags, status=0):
        return self.kubectl("create", "--validate=strict", "-f", "-", *flags, stdin=json.dumps(item),
                            status=status)

    def get(self, namespace, kind, name):
        return json.loads(self.kubectl("get", "-n", namespace, kind, name, "-o", "json").stdout)

    def close(self):
        for process in reversed(self.processes):
            process.kill()
            process.wait()
