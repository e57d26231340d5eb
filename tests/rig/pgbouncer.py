"""Real PgBouncer in transaction mode, reached only over TLS and with a password."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from rig.world import eventually, require

_SETTINGS = """
[databases]
* = host={host} port={server_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
pool_mode = transaction
default_pool_size = 4
min_pool_size = 3
server_round_robin = 1
auth_type = scram-sha-256
auth_file = users.txt
server_tls_sslmode = prefer
client_tls_sslmode = require
client_tls_key_file = key.pem
client_tls_cert_file = certificate.pem
"""
_CERTIFICATE = (
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=localhost"
    " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
)


@contextmanager
def pooling(urls):
    """Yields the same URLs by way of the pooler. It hands consecutive transactions to different backends."""
    program = require(shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin"), "PgBouncer")
    openssl = require(shutil.which("openssl"), "OpenSSL")
    logins = [conninfo_to_dict(url) for url in urls]
    host = logins[0]["host"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([openssl, *_CERTIFICATE.split()], cwd=folder, check=True, capture_output=True)
        (folder / "users.txt").write_text("".join(f'"{each["user"]}" "{each["password"]}"\n' for each in logins))
        server_port = logins[0].get("port", 5432)
        (folder / "pgbouncer.ini").write_text(_SETTINGS.format(host=host, server_port=server_port, port=port))
        account = None
        if os.geteuid() == 0:  # which it refuses to run as. The embedded server's socket is its own account's.
            account = os.stat(host).st_uid if host.startswith("/") else 0
            account = account or pwd.getpwnam("nobody").pw_uid
            for path in (folder, *folder.iterdir()):
                os.chown(path, account, -1)
        with subprocess.Popen([program, "--quiet", "pgbouncer.ini"], cwd=folder, user=account) as process:
            try:
                eventually(lambda: process.poll() is not None or _listens(port))
                assert process.poll() is None
                place = {"host": "127.0.0.1", "port": port, "sslrootcert": str(folder / "certificate.pem")}
                yield [make_conninfo(url, sslmode="verify-full", **place) for url in urls]
            finally:
                process.kill()


def _listens(port):
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False
