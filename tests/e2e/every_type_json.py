"""The rows of every_type.py, as `produce` and `table publish` spell them."""

import json

from every_type import COLUMNS

EVERY_TYPE = [
    '{"id":0,"flag":false,"small":-2147483648,"big":-1,"narrow":-1.5,"wide":"-Infinity",'
    '"price":-5.00,"huge":-0.0000000001,"day":"1969-12-31","clock":"00:00:00",'
    '"wall":"1969-12-31T23:59:59.999999","moment":"1901-01-01T00:00:00Z","text":"",'
    '"uid":"00000000-0000-0000-0000-000000000001","code":"AAEC","bytes":"AA==","numbers":[],'
    '"labels":{},"point":{"x":null,"tags":[]}}',
    '{"id":1,"flag":true,"small":34,"big":9223372036854775807,"narrow":0.25,"wide":0.1,'
    f'"price":14.20,"huge":{"9" * 28}.0000000000,"day":"2017-11-16","clock":"22:31:08.001000",'
    '"wall":"2017-11-16T22:31:08","moment":"2026-03-31T03:17:37.260514Z","text":"ice/berg 北京😀",'
    '"uid":"f79c3e09-677c-4bbd-a479-3f349cb785e7","code":"//79","bytes":"/2Fi","numbers":[1,null],'
    '"labels":{"a":1,"b":null},"point":{"x":1,"tags":["t"]}}',
    json.dumps({"id": 2} | {name: None for name, *_ in COLUMNS}, separators=(",", ":")),
]
