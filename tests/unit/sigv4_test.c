/* The worked examples that AWS publishes for signing S3 requests with one chunk. */
#include "server/base/system.h"
#include "server/store/s3/sigv4.h"
#include "tests/unit/unit.h"

static const struct example {
    const char *method, *key, *query, *headers[2], *content, *signature;
} examples[] = {
    {"GET",
     "/test.txt",
     "",
     {"range:bytes=0-9"},
     "",
     "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41"},
    {"PUT",
     "/test$file.text",
     "",
     {"x-amz-storage-class:REDUCED_REDUNDANCY", "date:Fri, 24 May 2013 00:00:00 GMT"},
     "Welcome to Amazon S3.",
     "98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd"},
    {"GET",
     "/",
     "lifecycle=",
     {NULL},
     "",
     "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543"},
    {"GET",
     "/",
     "max-keys=2&prefix=J",
     {NULL},
     "",
     "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"},
};

START_TEST(signs_as_aws_does)
{
    const struct example *example = &examples[_i];
    struct arena *arena = arena_new();
    struct bytes content = bytes_of_text(example->content);
    struct sigv4_request request = {.method = example->method,
                                    .host = "examplebucket.s3.amazonaws.com",
                                    .path = sigv4_encode(arena, example->key, true),
                                    .query = example->query,
                                    .parts = &content,
                                    .part_count = 1};
    for (size_t i = 0; i < ARRAY_LEN(example->headers) && example->headers[i] != NULL; i++)
        LIST_PUSH(arena, &request.headers, example->headers[i]);
    struct aws_keys keys = {.id = "AKIAIOSFODNN7EXAMPLE",
                            .secret = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};
    sigv4_sign(arena, &request, &keys, "us-east-1", 1369353600LL * NS_PER_SECOND);
    const char *authorization = request.headers.items[request.headers.count - 1];
    ck_assert_msg(text_ends_with(authorization, example->signature), "%s", authorization);
    arena_free(arena);
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_loop_test(tests, signs_as_aws_does, 0, ARRAY_LEN(examples));
}
