#include "core/commit/assignment/expression.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum node_kind { NODE_ASSIGNED, NODE_NOT, NODE_AND, NODE_OR };

struct expression_node {
    enum node_kind kind;
    size_t field; /* its place in the expression's fields */
    const struct expression_node *left, *right;
};

typedef const struct expression_node *node;

struct parser {
    struct arena *arena;
    const struct schema *schema;
    const char *text, *at;
    struct expression *expression;
    unsigned terms, depth;
    struct error *err;
};

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || (unsigned char)byte >= 0x80;
}

static void skip_space(struct parser *parser)
{
    parser->at += strspn(parser->at, " \t\r\n");
}

/* Takes a keyword, in any case, or a punctuation mark. */
static bool take(struct parser *parser, const char *token)
{
    skip_space(parser);
    size_t length = strlen(token);
    if (strncasecmp(parser->at, token, length) != 0 ||
        (is_word_byte(*token) && is_word_byte(parser->at[length])))
        return false;
    parser->at += length;
    return true;
}

static enum status expected(const struct parser *parser, const char *what)
{
    const char *found =
        *parser->at == '\0' ? "the end" : arena_printf(parser->arena, "\"%.30s\"", parser->at);
    return error_set(parser->err, STATUS_INVALID, "where: expected %s at position %td, found %s",
                     what, parser->at - parser->text + 1, found);
}

static enum status skip_name(struct parser *parser)
{
    char quote = *parser->at;
    if (quote != '`' && quote != '"') {
        if (!is_word_byte(quote) || isdigit((unsigned char)quote))
            return expected(parser, "a field's name");
        while (is_word_byte(*parser->at))
            parser->at++;
        return STATUS_OK;
    }
    /* A doubled quote reads as the start of a further piece. */
    while (*parser->at == quote) {
        const char *end = strchr(parser->at + 1, quote);
        if (end == NULL)
            return expected(parser, "a name whose quote is closed");
        parser->at = end + 1;
    }
    return STATUS_OK;
}

static enum status parse_field(struct parser *parser, size_t *out)
{
    skip_space(parser);
    const char *start = parser->at;
    TRY(skip_name(parser));
    while (*parser->at == '.') {
        parser->at++;
        TRY(skip_name(parser));
    }
    const char *name = arena_strndup(parser->arena, start, (size_t)(parser->at - start));
    if (!take(parser, ")"))
        return expected(parser, "\")\" after the one field that is_assigned takes");
    const struct field *field;
    TRY(schema_lookup(parser->arena, parser->schema, name, &field, parser->err));
    struct expression *expression = parser->expression;
    for (*out = 0; *out < expression->fields.count; ++*out) {
        if (expression->fields.items[*out] == field)
            return STATUS_OK;
    }
    LIST_PUSH(parser->arena, &expression->fields, field);
    return STATUS_OK;
}

static enum status parse_chain(struct parser *parser, enum node_kind kind, node *out);

static enum status parse_term(struct parser *parser, node *out)
{
    if (++parser->depth > expression_depth_max)
        return error_set(parser->err, STATUS_INVALID, "where: nested more than %d deep",
                         expression_depth_max);
    struct expression_node *term = NEW(parser->arena, struct expression_node);
    *out = term;
    if (take(parser, "not")) {
        term->kind = NODE_NOT;
        TRY(parse_term(parser, &term->left));
    } else if (take(parser, "(")) {
        TRY(parse_chain(parser, NODE_OR, out));
        if (!take(parser, ")"))
            return expected(parser, "AND, OR or \")\"");
    } else if (take(parser, "is_assigned")) {
        if (++parser->terms > expression_terms_max)
            return error_set(parser->err, STATUS_INVALID, "where: more than %d terms",
                             expression_terms_max);
        if (!take(parser, "("))
            return expected(parser, "\"(\"");
        TRY(parse_field(parser, &term->field));
    } else {
        return expected(parser, "is_assigned(field), NOT or \"(\"");
    }
    parser->depth--;
    return STATUS_OK;
}

static enum status parse_operand(struct parser *parser, enum node_kind kind, node *out)
{
    return kind == NODE_OR ? parse_chain(parser, NODE_AND, out) : parse_term(parser, out);
}

static enum status parse_chain(struct parser *parser, enum node_kind kind, node *out)
{
    TRY(parse_operand(parser, kind, out));
    while (take(parser, kind == NODE_OR ? "or" : "and")) {
        struct expression_node *pair = NEW(parser->arena, struct expression_node);
        *pair = (struct expression_node){.kind = kind, .left = *out};
        TRY(parse_operand(parser, kind, &pair->right));
        *out = pair;
    }
    return STATUS_OK;
}

enum status expression_parse(struct arena *arena, const struct schema *schema, const char *text,
                             struct expression *out, struct error *err)
{
    *out = (struct expression){0};
    struct parser parser = {arena, schema, text, text, out, 0, 0, err};
    TRY(parse_chain(&parser, NODE_OR, &out->root));
    return *parser.at == '\0' ? STATUS_OK : expected(&parser, "AND, OR or the end");
}

static const rowset *match(struct arena *arena, node at, const rowset *const *assigned,
                           const rowset *among)
{
    if (at->kind == NODE_ASSIGNED)
        return rowset_common(arena, among, assigned[at->field]);
    if (at->kind == NODE_NOT && at->left->kind == NODE_ASSIGNED)
        return rowset_minus(arena, among, assigned[at->left->field]);
    const rowset *left = match(arena, at->left, assigned, among);
    if (at->kind == NODE_NOT)
        return rowset_minus(arena, among, left);
    if (at->kind == NODE_AND)
        return match(arena, at->right, assigned, left);
    return rowset_union(arena, left, match(arena, at->right, assigned, among));
}

const rowset *expression_match(struct arena *arena, const struct expression *expression,
                               const rowset *const *assigned, const rowset *among)
{
    return match(arena, expression->root, assigned, among);
}
