"""Real servers on loopback. A test is left out if its server is not installed, unless
`SPELTER_TEST_SERVERS` is set."""

import contextlib
import importlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import pytest

PASSWORD = "s3cret/'@$#"
SPELT = quote(PASSWORD, safe="")


def left_out(what):
    why = f"{what} is not installed; .ci/servers installs it"
    (pytest.fail if os.environ.get("SPELTER_TEST_SERVERS") else pytest.skip)(why)


def program(name, *folders):
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    return shutil.which(name, path=path) or left_out(name)


def module(name):
    return importlib.import_module(name) if importlib.util.find_spec(name) else left_out(name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(test, seconds=60):
    """Gives its first true answer."""
    end = time.monotonic() + seconds
    while not (answer := test()):
        assert time.monotonic() < end, "it did not come about"
        time.sleep(0.02)
    return answer


@contextlib.contextmanager
def running(command, port, stop=15, **options):
    def is_listening():
        assert server.poll() is None, f"{command[0]} stopped"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(map(str, command), stdout=subprocess.DEVNULL, **options) as server:
        try:
            until(is_listening)
            yield
        finally:
            server.send_signal(stop)


def certify(folder):
    """Makes `ca.pem`, and `server.pem` for the name localhost with its key in the same file."""

    def make(name, *more):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}"]
        command = [program("openssl"), "req", "-x509", *key, *files, *more]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    make("ca")
    make("stranger")
    limits = ["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"]
    make("server", "-CA", "ca.pem", "-CAkey", "ca.key", *limits)
    both = folder / "server.pem"
    both.write_text(both.read_text() + (folder / "server.key").read_text())
    both.chmod(0o600)
    return both


@pytest.fixture(scope="session")
def postgres():
    """Its own collation is English's. `admin` runs SQL with another driver."""
    psycopg, port = module("psycopg"), free_port()
    initdb = Path(program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).resolve()
    # It refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as name:
        certificate, folder = certify(Path(name)), Path(name)
        (folder / "password").write_text(PASSWORD)
        for path in [folder, *folder.iterdir()] if user else []:
            shutil.chown(path, user)
        options = "-D data -U me --pwfile password -A scram-sha-256 -E UTF8 --no-sync --locale C"
        icu = ["--locale-provider=icu", "--icu-locale=en"]
        quiet = {"cwd": folder, "user": user, "stderr": subprocess.DEVNULL}
        subprocess.run(
            [initdb, *options.split(), *icu], check=True, stdout=subprocess.PIPE, **quiet
        )
        settings = ["fsync=off", "ssl=on", f"ssl_cert_file={certificate}", f"port={port}"]
        settings += [f"ssl_key_file={certificate}", "unix_socket_directories="]
        command = [initdb.with_name("postgres"), "-D", "data", *(f"--{it}" for it in settings)]
        url = f"postgresql://me:{SPELT}@127.0.0.1:{port}/postgres"

        def connected():
            with contextlib.suppress(psycopg.OperationalError):
                return psycopg.connect(url, autocommit=True)

        with running(command, port, stop=2, **quiet), until(connected) as admin:
            yield SimpleNamespace(url=url, port=port, folder=folder, admin=admin.execute)


@contextlib.contextmanager
def mongod(folder, *options):
    pymongo, port = module("pymongo"), free_port()
    command = [program("mongod", Path(__file__).parents[2] / "target/mongodb/bin"), *options]
    command += ["--dbpath", folder, "--port", port, "--nounixsocket", "--wiredTigerCacheSizeGB", 1]
    with (
        running(command, port, stop=9),
        pymongo.MongoClient("127.0.0.1", port, directConnection=True) as client,
    ):
        yield client, port


@pytest.fixture(scope="session")
def mongo(tmp_path_factory):
    """It stands alone, and asks for a password. `admin` is the database in another driver."""
    with mongod(tmp_path_factory.mktemp("mongo"), "--auth") as (client, port):
        client.admin.command("createUser", "me", pwd=PASSWORD, roles=["root"])
        url = f"mongodb://me:{SPELT}@127.0.0.1:{port}/shop?authSource=admin"
        with type(client)(url) as own:
            yield SimpleNamespace(url=url, port=port, admin=own.shop)


@pytest.fixture(scope="session")
def replica_set(tmp_path_factory):
    with mongod(tmp_path_factory.mktemp("replica"), "--replSet", "one") as (client, port):
        members = [{"_id": 0, "host": f"127.0.0.1:{port}"}]
        client.admin.command("replSetInitiate", {"_id": "one", "members": members})
        until(lambda: client.admin.command("hello")["isWritablePrimary"])
        yield SimpleNamespace(url=f"mongodb://127.0.0.1:{port}/shop", admin=client.shop)


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    folder, port, tls_port = tmp_path_factory.mktemp("redis"), free_port(), free_port()
    command = [program("redis-server"), "--port", port, "--bind", "127.0.0.1", "--save", ""]
    command += ["--requirepass", PASSWORD, "--tls-port", tls_port, "--tls-auth-clients", "no"]
    command += ["--tls-cert-file", certify(folder), "--tls-key-file", folder / "server.key"]
    with running(command, port, cwd=folder):
        url = f"redis://:{SPELT}@127.0.0.1:{port}/0"
        yield SimpleNamespace(url=url, port=port, tls_port=tls_port, folder=folder)


@pytest.fixture(scope="module")
def spark_session(tmp_path_factory):
    """Two executors, each a process of its own."""
    module("pyspark"), program("java")
    from pyspark.sql import SparkSession

    folder = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.log.level": "OFF",
        "spark.local.dir": folder,
        "spark.sql.warehouse.dir": folder / "warehouse",
        "spark.executorEnv.PYTHONPATH": os.environ.get("PYTHONPATH", ""),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        builder = SparkSession.builder.master("local-cluster[2,1,1024]")
        with builder.config(
            map={key: str(it) for key, it in settings.items()}
        ).getOrCreate() as session:
            yield session


@contextlib.contextmanager
def cut_after(port, count):
    """The port of a relay, which hangs up on a client once it has passed so many bytes back."""

    def relay(source, target, left):
        with contextlib.suppress(OSError):
            while left > 0 and (piece := source.recv(min(left, 1 << 16))):
                target.sendall(piece)
                left -= len(piece)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
        source.close()

    def serve():
        with contextlib.suppress(OSError):
            while True:
                client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for ends in ((client, server, sys.maxsize), (server, client, count)):
                    threading.Thread(target=relay, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)
