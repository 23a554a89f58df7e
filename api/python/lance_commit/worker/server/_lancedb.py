"""The metadata routes for which LanceDB expects another form than the Namespace protocol's."""

import json
from collections.abc import Callable
from typing import Any

import pyarrow as pa
from aiohttp import web
from lance.schema import schema_to_json

from ...arrow import _types
from ...protocol._http import Json
from ...table import Table
from ._call import Call, is_from_lancedb
from ._proxy import json_of
from ._service import Service


def as_meant(request: web.BaseRequest) -> web.BaseRequest:
    """LanceDB asks for all tables when it wants the root namespace's, and fails on other ids."""
    if request.path.rstrip("/") != "/v1/table" or not is_from_lancedb(request):
        return request
    url = request.rel_url.with_path("/v1/namespace/$/table/list").with_query(request.query)
    return request.clone(rel_url=url)


def _describable(kind: pa.DataType) -> pa.DataType:
    """Lance's JSON form of a schema, which LanceDB reads, has neither views nor maps."""
    return pa.list_(kind.field(0)) if pa.types.is_map(kind) else _types.without_view(kind)


async def describe(service: Service, call: Call) -> web.Response:
    number = (await call.arguments()).get("version", int)

    def work(table: Table) -> Json:
        version = table._endpoint.version(number)
        schema = schema_to_json(_types.map_types(version.schema, _describable))
        return {"version": version.number, "schema": schema, "location": version.location}

    return web.json_response(await service.use(call.target, work))


async def rename(service: Service, call: Call) -> web.Response:
    arguments = await call.arguments()
    body = {
        "new_table_name": arguments.need("new_table_name", str),
        "new_namespace_id": arguments.items("new_namespace", str),
    }
    arguments.finish()
    return await service.proxy.forward(call.request, json.dumps(body).encode())


async def _all_pages(
    service: Service, call: Call, key: str, reshape: Callable[[Any], Any]
) -> web.Response:
    """LanceDB asks for no further page."""
    body, found = await call.read(), None
    query: dict[str, str] = {}
    while (reply := await service.proxy.forward(call.request, body, query)).status == 200:
        page = json_of(reply)
        items = page[key]
        found = (
            items if found is None else found | items if isinstance(items, dict) else found + items
        )
        if not page.get("page_token"):
            return web.json_response(reshape(found))
        query = {"page_token": page["page_token"]}
    return reply


async def list_tags(service: Service, call: Call) -> web.Response:
    return await _all_pages(service, call, "tags", lambda tags: tags)


async def list_branches(service: Service, call: Call) -> web.Response:
    return await _all_pages(service, call, "branches", lambda found: {"branches": found})


async def list_versions(service: Service, call: Call) -> web.Response:
    return await _all_pages(service, call, "versions", lambda found: {"versions": found})


async def list_indices(service: Service, call: Call) -> web.Response:
    return await _all_pages(service, call, "indexes", lambda found: {"indexes": found})
