/* Endpoints, profiles and times, as Amazon's SDKs read them. Nothing here opens a connection. */
#include "server/base/system.h"
#include "server/store/s3/aws_endpoints.h"
#include "server/store/s3/xml.h"
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct host {
    enum aws_service service;
    bool fips, dual_stack;
    const char *region, *name;
} hosts[] = {
    {AWS_S3, false, false, "eu-west-1", "s3.eu-west-1.amazonaws.com"},
    {AWS_S3, true, false, "us-east-2", "s3-fips.us-east-2.amazonaws.com"},
    {AWS_S3, false, true, "us-east-2", "s3.dualstack.us-east-2.amazonaws.com"},
    {AWS_S3, true, true, "us-gov-west-1", "s3-fips.dualstack.us-gov-west-1.amazonaws.com"},
    {AWS_S3, false, true, "cn-north-1", "s3.dualstack.cn-north-1.amazonaws.com.cn"},
    {AWS_S3, true, false, "cn-north-1", NULL},
    {AWS_S3, false, false, "eusc-de-east-1", "s3.eusc-de-east-1.amazonaws.eu"},
    {AWS_S3, false, false, "us-iso-east-1", "s3.us-iso-east-1.c2s.ic.gov"},
    {AWS_S3, false, false, "us-isob-east-1", "s3.us-isob-east-1.sc2s.sgov.gov"},
    {AWS_S3, false, false, "eu-isoe-west-1", "s3.eu-isoe-west-1.cloud.adc-e.uk"},
    {AWS_S3, false, false, "us-isof-south-1", "s3.us-isof-south-1.csp.hci.ic.gov"},
    {AWS_STS, false, false, "eu-west-1", "sts.eu-west-1.amazonaws.com"},
    {AWS_STS, true, false, "us-east-2", "sts-fips.us-east-2.amazonaws.com"},
    {AWS_STS, true, false, "us-gov-west-1", "sts.us-gov-west-1.amazonaws.com"},
    {AWS_STS, true, true, "us-gov-west-1", "sts-fips.us-gov-west-1.api.aws"},
    {AWS_STS, false, true, "cn-north-1", "sts.cn-north-1.api.amazonwebservices.com.cn"},
};

START_TEST(names_amazons_hosts)
{
    const struct host *host = &hosts[_i];
    struct arena *arena = arena_new();
    ck_assert_pstr_eq(aws_host(arena, host->service, host->region, host->fips, host->dual_stack),
                      host->name);
    arena_free(arena);
}
END_TEST

#define SERVICES                                                                                   \
    "[default]\nservices = mine\nendpoint_url = http://all\n"                                      \
    "[services mine]\nsts =\n  endpoint_url = http://sts\ns3 =\n\n  endpoint_url = http://s3\n"

/* `outcome` is the S3 host, or a part of the error. */
static const struct config {
    const char *file, *variables[2][2], *outcome;
} configs[] = {
    {"[default]\nREGION = a-1", {{0}}, "s3.a-1.amazonaws.com"},
    {"\xEF\xBB\xBF[default] # mine\r\nregion: a-1 ; why\r\n", {{0}}, "s3.a-1.amazonaws.com"},
    {"[default]\nregion=a-1\n[profile b]\nregion=b-1",
     {{"AWS_DEFAULT_PROFILE", "b"}},
     "s3.b-1.amazonaws.com"},
    {"[profile a]\nregion=a-1\n[profile b]\nregion=b-1",
     {{"AWS_DEFAULT_PROFILE", "b"}, {"AWS_PROFILE", "a"}},
     "s3.a-1.amazonaws.com"},
    {"[profile\t\"a b\"]\nregion=a-1", {{"AWS_PROFILE", "a b"}}, "s3.a-1.amazonaws.com"},
    {"[profile a]\nregion=a-1\n[a]\nregion=b-1", {{"AWS_PROFILE", "a"}}, "s3.a-1.amazonaws.com"},
    {"[a]\nregion=a-1", {{"AWS_PROFILE", "a"}}, "s3.a-1.amazonaws.com"},
    {"[profile A]\nregion=a-1", {{"AWS_PROFILE", "a"}}, "in neither AWS profile file"},
    {"[default]\n  output =\n  region = a-1", {{0}}, "s3.a-1.amazonaws.com"},
    {"[default]\nuse_fips_endpoint = True\ns3 =\n  use_dualstack_endpoint = true",
     {{0}},
     "s3-fips.dualstack.us-east-1.amazonaws.com"},
    {"[default]\nuse_fips_endpoint = true",
     {{"AWS_USE_FIPS_ENDPOINT", "FALSE"}},
     "s3.us-east-1.amazonaws.com"},
    {"", {{"AWS_USE_FIPS_ENDPOINT", "ture"}}, "AWS_USE_FIPS_ENDPOINT: expected true or false"},
    {"", {{"AWS_USE_FIPS_ENDPOINT", "true"}, {"AWS_REGION", "cn-north-1"}}, "no FIPS endpoint"},
    {SERVICES, {{0}}, "s3"},
    {SERVICES, {{"AWS_ENDPOINT_URL", "http://variable"}}, "variable"},
    {SERVICES, {{"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true"}}, "s3.us-east-1.amazonaws.com"},
    {"[default]\nservices = gone", {{0}}, "[services gone]"},
};

/* `path` is a template for mkstemp. */
static void give_file(const char *variable, char *path, const char *text)
{
    int fd = mkstemp(path);
    ck_assert_int_eq(write(fd, text, strlen(text)), strlen(text));
    close(fd);
    setenv(variable, path, 1);
}

START_TEST(reads_the_config_file)
{
    const struct config *config = &configs[_i];
    char path[] = "/tmp/aws-config-XXXXXX";
    clearenv();
    give_file("AWS_CONFIG_FILE", path, config->file);
    for (size_t i = 0; i < ARRAY_LEN(config->variables) && config->variables[i][0] != NULL; i++)
        setenv(config->variables[i][0], config->variables[i][1], 1);

    struct arena *arena = arena_new();
    struct aws_profile profile;
    struct aws_endpoint endpoint;
    struct error err;
    enum status status = aws_profile_read(arena, &profile, &err);
    unlink(path);
    if (status == STATUS_OK)
        status = aws_endpoint_find(arena, &profile, AWS_S3, &endpoint, &err);
    if (status == STATUS_OK)
        ck_assert_str_eq(endpoint.url.host, config->outcome);
    else
        ck_assert_msg(strchr(config->outcome, ' ') && strstr(err.message, config->outcome), "%s",
                      err.message);
    arena_free(arena);
}
END_TEST

static const char *const titles[] = {"[a]", "[profile a]"};

START_TEST(joins_both_files_under_either_title)
{
    struct arena *arena = arena_new();
    char config[] = "/tmp/aws-config-XXXXXX", credentials[] = "/tmp/aws-credentials-XXXXXX";
    clearenv();
    setenv("AWS_PROFILE", "a", 1);
    give_file("AWS_CONFIG_FILE", config,
              arena_printf(arena, "%s\nendpoint_url = http://mine", titles[_i / 2]));
    give_file("AWS_SHARED_CREDENTIALS_FILE", credentials,
              arena_printf(arena, "%s\naws_access_key_id = me", titles[_i % 2]));
    struct aws_profile profile;
    struct error err;
    enum status status = aws_profile_read(arena, &profile, &err);
    unlink(config);
    unlink(credentials);
    ck_assert_int_eq(status, STATUS_OK);
    ck_assert_pstr_eq(aws_profile_get(&profile, "endpoint_url"), "http://mine");
    ck_assert_pstr_eq(aws_profile_get(&profile, "aws_access_key_id"), "me");
    arena_free(arena);
}
END_TEST

START_TEST(passes_over_a_folder_unless_a_profile_is_named)
{
    struct arena *arena = arena_new();
    char home[] = "/tmp/aws-home-XXXXXX";
    ck_assert_ptr_nonnull(mkdtemp(home));
    const char *aws = arena_printf(arena, "%s/.aws", home);
    const char *folder = arena_printf(arena, "%s/credentials", aws);
    ck_assert(mkdir(aws, 0700) == 0 && mkdir(folder, 0700) == 0);
    clearenv();
    setenv("HOME", home, 1);
    struct aws_profile profile;
    struct error err;
    enum status unnamed = aws_profile_read(arena, &profile, &err);
    setenv("AWS_PROFILE", "a", 1);
    enum status named = aws_profile_read(arena, &profile, &err);
    ck_assert(rmdir(folder) == 0 && rmdir(aws) == 0 && rmdir(home) == 0);
    ck_assert_int_eq(unnamed, STATUS_OK);
    ck_assert(named != STATUS_OK && strstr(err.message, folder) != NULL);
    arena_free(arena);
}
END_TEST

START_TEST(reads_times_with_offsets)
{
    const int64_t midnight_ns = 1369353600LL * NS_PER_SECOND;
    ck_assert_int_eq(xml_time_ns("2013-05-24T00:00:00Z"), midnight_ns);
    ck_assert_int_eq(xml_time_ns("2013-05-24T05:30:00+05:30"), midnight_ns);
    ck_assert_int_eq(xml_time_ns("2013-05-23T16:00:00.5-0800"), midnight_ns + NS_PER_SECOND / 2);
    ck_assert_int_eq(xml_time_ns("2013-05-24T00:00:00+x"), 0);
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_loop_test(tests, names_amazons_hosts, 0, ARRAY_LEN(hosts));
    tcase_add_loop_test(tests, reads_the_config_file, 0, ARRAY_LEN(configs));
    tcase_add_loop_test(tests, joins_both_files_under_either_title, 0, 4);
    tcase_add_test(tests, passes_over_a_folder_unless_a_profile_is_named);
    tcase_add_test(tests, reads_times_with_offsets);
}
