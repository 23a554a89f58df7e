#include "api/time_text.h"

#include "core/base/bytes.h"
#include "core/history/retention.h"

#include <string.h>
#include <time.h>

enum { ns_per_second = 1000000000 };

bool time_parse(const char *text, int64_t *unix_ns)
{
    struct tm parts = {0};
    int64_t fraction = 0;
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    if (rest != NULL && *rest != '\0') {
        rest = strptime(rest, "T%H:%M:%S", &parts);
        if (rest != NULL && *rest == '.') {
            for (int64_t unit = ns_per_second / 10; *++rest >= '0' && *rest <= '9'; unit /= 10)
                fraction += (*rest - '0') * unit;
        }
        rest = rest == NULL ? NULL : strptime(rest, "%z", &parts);
    }
    int day = parts.tm_mday;
    int64_t offset = parts.tm_gmtoff, seconds = timegm(&parts) - offset;
    if (rest == NULL || *rest != '\0' || parts.tm_mday != day || seconds < 0)
        return false;
    *unix_ns =
        seconds >= INT64_MAX / ns_per_second ? INT64_MAX : seconds * ns_per_second + fraction;
    return true;
}

bool duration_parse(const char *text, uint64_t *milliseconds)
{
    static const char units[] = "smhd";
    static const uint64_t unit_ms[] = {1000, 60000, 3600000, 86400000};
    size_t digits = strspn(text, "0123456789");
    const char *unit = strlen(text) == digits + 1 ? strchr(units, text[digits]) : NULL;
    uint64_t count;
    if (unit == NULL || !text_to_u64(text, digits, &count) ||
        count > RETENTION_MS_MAX / unit_ms[unit - units])
        return false;
    *milliseconds = count * unit_ms[unit - units];
    return true;
}
