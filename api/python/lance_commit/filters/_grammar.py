"""The structure of SQL text, from sqlglot. Its tree is only read, and never turned into text."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from sqlglot import exp, tokens
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from ..errors import InvalidInputError


class LanceCommitSql(Dialect):
    class Tokenizer(tokens.Tokenizer):
        IDENTIFIERS = ['"', "`"]  # noqa: RUF012
        COMMANDS = set()  # noqa: RUF012  (a column may be called `show` or `fetch`)
        NESTED_COMMENTS = False


class LanceCommitQuery(LanceCommitSql):
    """DataFusion's, in which comments nest."""

    class Tokenizer(LanceCommitSql.Tokenizer):
        NESTED_COMMENTS = True


def _tokens(sql: str, dialect: type[Dialect] = LanceCommitSql) -> list[Token]:
    # To sqlglot alone, a carriage return ends a comment and `{#` starts one. No position moves.
    try:
        return dialect().tokenize(sql.replace("\r", " ").replace("{#", "{ "))
    except TokenError as error:
        raise InvalidInputError(f"a quote or a comment is not closed in: {sql}") from error


def token_spans(sql: str) -> list[tuple[int, int]]:
    return [(token.start, token.end + 1) for token in _tokens(sql)]


def parse(sql: str, dialect: type[Dialect] = LanceCommitSql) -> exp.Expr | None:
    """None if sqlglot cannot, which does not mean that Lance or DataFusion cannot."""
    found = _tokens(sql, dialect)
    for before, token in pairwise(found):
        if before.token_type == TokenType.DOT and sql[token.start].isalpha():
            token.token_type = TokenType.VAR  # after a dot, a keyword is a member's name
    try:
        statements = dialect().parser().parse(found, sql)
    except (ParseError, RecursionError):
        return None
    return statements[0] if len(statements) == 1 else None


def _conjuncts(condition: exp.Expr) -> Iterator[exp.Expr]:
    waiting = [condition]
    while waiting:
        node = waiting.pop()
        if isinstance(node, exp.And):
            waiting += [node.expression, node.this]
        elif isinstance(node, exp.Paren):
            waiting.append(node.this)
        else:
            yield node


def _spelled(
    node: exp.Expr, names: Mapping[str, str], wanted: bool, constants: dict[str, str]
) -> str | None:
    """The condition with the values of `names` in their places, if it has nothing else but AND, OR
    and NOT. Fills `constants` with a value for each name that makes it come out as `wanted`."""
    if isinstance(node, exp.Paren):
        return _spelled(node.this, names, wanted, constants)
    if isinstance(node, exp.Not):
        inner = _spelled(node.this, names, not wanted, constants)
        return inner and f"NOT {inner}"
    if isinstance(node, exp.And | exp.Or):
        sides = [_spelled(side, names, wanted, constants) or "" for side in node.flatten()]
        return "(" + f" {node.key.upper()} ".join(sides) + ")" if all(sides) else None
    if isinstance(node, exp.Column) and not node.table and node.name in names:
        constants[node.name] = "true" if wanted else "false"
        return names[node.name]
    return None


def _binds_otherwise(tree: exp.Expr) -> bool:
    """To Lance, the right side of IS DISTINCT FROM runs on through any AND or OR that follows."""
    found = tree.find_all(exp.NullSafeEQ, exp.NullSafeNEQ)
    return any(not isinstance(node.parent, exp.Paren) for node in found)


def conjuncts_of(sql: str, names: Mapping[str, str]) -> tuple[list[str], dict[str, str], bool]:
    """Of the conditions that `sql` joins by AND, those that are made of `names`, each of which
    occurs once. Also gives the constants that make those conditions true, and whether they are all.
    A text that does not parse has none, which costs speed and changes no result."""
    tree, conditions, constants, is_all = parse(sql), [], {}, True
    if tree is None or _binds_otherwise(tree):
        return [], {}, False
    for conjunct in _conjuncts(tree):
        own: dict[str, str] = {}
        if condition := _spelled(conjunct, names, True, own):
            conditions.append(condition)
            constants.update(own)
        else:
            is_all = False
    return conditions, constants, is_all


def _tables_of(select: exp.Select) -> Iterator[tuple[str, str]]:
    """The name and the alias of each table in its FROM clause that is no subquery's result."""

    def folded(identifier: exp.Identifier) -> str:
        return identifier.name if identifier.quoted else identifier.name.lower()

    around = select.find_ancestor(exp.CTE)
    shared = {cte.alias.lower() for cte in select.root().find_all(exp.CTE) if cte is not around}
    for clause in filter(None, [select.args.get("from_"), *(select.args.get("joins") or [])]):
        table = clause.this
        is_named = isinstance(table, exp.Table) and isinstance(table.this, exp.Identifier)
        if is_named and table.name.lower() not in shared:
            yield folded(table.this), table.alias_or_name.lower()


def stars(query: str) -> Iterator[tuple[int, list[str]]]:
    """Where each `*` of a SELECT list starts, and the tables whose columns it stands for."""
    tree = parse(query, LanceCommitQuery)
    if tree is None:
        raise InvalidInputError(f"cannot parse the query; name its columns in place of *: {query}")
    for select in tree.find_all(exp.Select):
        for output in select.expressions:
            star, alias = output, None
            if isinstance(output, exp.Column):
                star, alias = output.this, output.table.lower()
            if isinstance(star, exp.Star):
                tables = [
                    name for name, known_as in _tables_of(select) if alias in (None, known_as)
                ]
                yield star.meta["start"], tables
