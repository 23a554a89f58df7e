#include "server/store/s3/xml.h"

#include "server/base/system.h"

#include <expat.h>
#include <limits.h>
#include <stdlib.h>
#include <time.h>

enum { depth_max = 16, offset_seconds_max = 101 * 3600 };

struct builder {
    struct arena *arena;
    XML_Parser parser;
    struct xml *open[depth_max];
    struct xml **links[depth_max + 1]; /* where the next element of each depth is attached */
    size_t depth;
    bytes_list text;
};

static void open_element(void *context, const char *name, const char **attributes)
{
    (void)attributes;
    struct builder *builder = context;
    size_t depth = builder->depth++;
    if (depth >= depth_max) {
        XML_StopParser(builder->parser, XML_FALSE);
        return;
    }
    struct xml *element = NEW(builder->arena, struct xml);
    *element = (struct xml){.name = arena_strdup(builder->arena, name), .text = ""};
    *builder->links[depth] = element;
    builder->links[depth] = &element->next;
    builder->links[depth + 1] = &element->first;
    builder->open[depth] = element;
    builder->text.count = 0;
}

static void add_text(void *context, const char *text, int length)
{
    struct builder *builder = context;
    struct bytes piece = {(const uint8_t *)text, (size_t)length};
    LIST_PUSH(builder->arena, &builder->text, bytes_copy(builder->arena, piece));
}

static void close_element(void *context, const char *name)
{
    (void)name;
    struct builder *builder = context;
    size_t depth = --builder->depth;
    if (depth >= depth_max || builder->open[depth]->first != NULL)
        return;
    struct bytes text = bytes_join(builder->arena, builder->text.items, builder->text.count);
    builder->open[depth]->text = arena_strndup(builder->arena, (const char *)text.data, text.len);
}

const struct xml *xml_parse(struct arena *arena, struct bytes document)
{
    if (document.len == 0 || document.len > INT_MAX)
        return NULL;
    struct xml *root = NULL;
    struct builder builder = {.arena = arena, .parser = XML_ParserCreate(NULL), .links = {&root}};
    if (builder.parser == NULL)
        abort();
    XML_SetUserData(builder.parser, &builder);
    XML_SetElementHandler(builder.parser, open_element, close_element);
    XML_SetCharacterDataHandler(builder.parser, add_text);
    bool ok = XML_Parse(builder.parser, (const char *)document.data, (int)document.len, XML_TRUE) ==
              XML_STATUS_OK;
    XML_ParserFree(builder.parser);
    return ok ? root : NULL;
}

const struct xml *xml_child(const struct xml *parent, const char *name)
{
    const struct xml *child = parent != NULL ? parent->first : NULL;
    while (child != NULL && !text_equal(child->name, name))
        child = child->next;
    return child;
}

const char *xml_text(const struct xml *parent, const char *name)
{
    const struct xml *child = xml_child(parent, name);
    return child != NULL ? child->text : NULL;
}

int64_t xml_time_ns(const char *text)
{
    struct tm parts = {0};
    const char *rest = text != NULL ? strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) : NULL;
    if (rest == NULL || parts.tm_year < 70)
        return 0;
    int64_t seconds = timegm(&parts);
    int64_t ns = MIN(seconds, INT64_MAX / NS_PER_SECOND - offset_seconds_max) * NS_PER_SECOND;
    if (*rest == '.') {
        rest++;
        for (int64_t unit = NS_PER_SECOND / 10; *rest >= '0' && *rest <= '9'; unit /= 10)
            ns += (*rest++ - '0') * unit;
    }
    if (*rest != '+' && *rest != '-')
        return ns;
    if (strptime(rest, "%z", &parts) == NULL)
        return 0;
    return MAX(ns - parts.tm_gmtoff * NS_PER_SECOND, 0);
}
