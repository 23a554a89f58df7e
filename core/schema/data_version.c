#include "core/schema/data_version.h"

#include "core/base/bytes.h"

#include <assert.h>

static const char *const data_version_names[] = {"0.1", "2.0", "2.1", "2.2", "2.3", "unknown"};

const char *data_version_name(enum data_version version)
{
    assert(version < ARRAY_LEN(data_version_names));
    return data_version_names[version];
}

enum data_version data_version_parse(const char *name)
{
    enum data_version version = DATA_0_1;
    while (version < DATA_UNKNOWN && !text_equal(name, data_version_names[version]))
        version++;
    return version;
}

enum data_version data_version_parse_alias(const char *name)
{
    static const char *const aliases[][2] = {{"legacy", "0.1"}, {"stable", "2.2"}, {"next", "2.3"}};
    for (size_t i = 0; i < ARRAY_LEN(aliases); i++) {
        if (text_equal(name, aliases[i][0]))
            return data_version_parse(aliases[i][1]);
    }
    return data_version_parse(name);
}

enum data_version data_version_of(uint32_t major, uint32_t minor)
{
    if (major == 0 && minor <= 3)
        return minor == 3 ? DATA_2_0 : DATA_0_1;
    return major == 2 && minor <= 3 ? DATA_2_0 + minor : DATA_UNKNOWN;
}
