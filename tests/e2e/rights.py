"""Rows of the table of rights. Each file named rights_*.py has a list of them, ROWS."""

from dataclasses import dataclass

ADMIN = "admin"
ANYONE = "anyone"


@dataclass
class Route:
    """An HTTP request, and what it takes to make it.

    `pattern` is the method and path as in the server's table, and `path` is what is sent. `needs`
    is ADMIN, ANYONE, or a list such as ["read table shop.orders", "describe cluster"], which is
    empty if any user will do. Each right must be necessary, and together they must get the status
    `gives`. All rows share one server, which has the topic `orders` and its table `shop.orders`,
    so a row that destroys something names what does not exist, and gives 404 or 400.
    """

    pattern: str
    path: str
    needs: str | list[str]
    gives: int = 200
    body: object = None
    content_type: str = "application/json"


@dataclass
class KafkaCall:
    """A call, as wire.sample_fields sets it up, and the rights that it takes.

    Each right is paired with the error for lacking it, or with None if the answer then only leaves
    something out, which `shows` looks for. NAME in a right stands for the sample's fresh name.
    """

    call: str
    needs: dict[str, int | None]
    fields: dict | None = None
    shows: object = None


@dataclass
class S3Call:
    """A method of boto3's, its arguments, and the status that it gives with the rights."""

    method: str
    arguments: dict
    needs: list[str]
    gives: int = 200
