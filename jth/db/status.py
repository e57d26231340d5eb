"""Where the database is and how it stands, found without starting it."""

from typing import Any

from jth.db import schema
from jth.db.connection import connect, scalar, translated_errors, url_parameters
from jth.db.server import Server
from jth.errors import DatabaseError
from jth.settings import Settings


def describe(settings: Settings) -> dict[str, Any]:
    found: dict[str, Any] = {"managed": settings.database_url is None, "running": False}
    if settings.database_url:
        parameters = url_parameters(settings.database_url)
        found |= {"host": parameters.get("host"), "port": parameters.get("port"), "database": parameters.get("dbname")}
    else:
        server = Server(settings)
        found |= {"data_dir": str(server.cluster.data), "log": str(server.log)}
        if not (server.cluster.exists() and (postmaster := server.postmaster())):
            return found
        found["pid"] = postmaster.pid
    try:
        with translated_errors(), connect(settings) as connection:
            info = connection.info
            found |= {"running": True, "host": info.host, "port": info.port, "database": info.dbname, "user": info.user}
            found["postgresql"] = info.parameter_status("server_version")
            found["pgvector"] = scalar(connection, "SELECT extversion FROM pg_extension WHERE extname = 'vector'")
            found["revision"] = schema.revision(connection)
    except DatabaseError as error:
        found["problem"] = str(error).removesuffix(" See `jth db status`.")
    return found
