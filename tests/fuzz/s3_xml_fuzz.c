#include "server/store/s3/xml.h"
#include "tests/fuzz/fuzz.h"

static void walk(const struct xml *element)
{
    (void)xml_time_ns(element->text);
    for (const struct xml *child = element->first; child != NULL; child = child->next) {
        assert(*element->text == '\0');
        walk(child);
    }
    if (element->first != NULL)
        assert(xml_text(element, element->first->name) == element->first->text);
}

void fuzz_one(struct arena *arena, struct bytes input)
{
    const struct xml *root = xml_parse(arena, input);
    if (root != NULL)
        walk(root);
}
