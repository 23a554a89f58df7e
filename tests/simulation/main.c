/* The simulation's command line. docs/simulation.md describes it. */
#include "tests/simulation/run.h"
#include <jansson.h>

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const char usage[] =
    "usage: simulation [--seed N] [--commits N] [--trace] [--twice] [--keep-going] [--break RULE]\n"
    "  --seed N      the first seed (1)\n"
    "  --commits N   go on to further seeds until this many commits have landed (1)\n"
    "  --trace       print every request, write and answer\n"
    "  --twice       run each seed twice, and fail if the runs differ\n"
    "  --keep-going  stop at the twentieth seed that fails, and not at the first\n"
    "  --break RULE  switch off read-back, landing, gaps, key-age or order, and succeed only if "
    "that is caught\n";

static const char *const sabotage_names[SABOTAGE_COUNT] = {"",     "read-back", "landing",
                                                           "gaps", "key-age",   "order"};

enum { failures_max = 20 };

struct options {
    uint64_t seed, commits;
    bool twice, keep_going;
    enum sabotage sabotage;
};

static bool parse_option(int letter, struct options *options)
{
    switch (letter) {
    case 's':
        return text_to_u64(optarg, strlen(optarg), &options->seed);
    case 'c':
        return text_to_u64(optarg, strlen(optarg), &options->commits);
    case 't':
        return trace_is_shown = true;
    case '2':
        return options->twice = true;
    case 'k':
        return options->keep_going = true;
    case 'b':
        for (enum sabotage rule = SABOTAGE_READ_BACK; rule < SABOTAGE_COUNT; rule++)
            options->sabotage = text_equal(optarg, sabotage_names[rule]) ? rule : options->sabotage;
        return options->sabotage != SABOTAGE_NONE;
    default:
        return false;
    }
}

/* Returns the child's exit status, or -1 if it was killed. */
static int run_in_child(uint64_t seed, enum sabotage sabotage, struct run_result *shared)
{
    *shared = (struct run_result){0};
    (void)fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        *shared = run_seed(seed, sabotage);
        (void)fflush(stdout);
        _exit(0);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child)
        abort();
    if (WIFSIGNALED(status))
        printf("the run was killed by signal %d\n", WTERMSIG(status));
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

int main(int argc, char **argv)
{
    static const struct option known[] = {{"seed", required_argument, NULL, 's'},
                                          {"commits", required_argument, NULL, 'c'},
                                          {"trace", no_argument, NULL, 't'},
                                          {"twice", no_argument, NULL, '2'},
                                          {"keep-going", no_argument, NULL, 'k'},
                                          {"break", required_argument, NULL, 'b'},
                                          {0}};
    struct options options = {.seed = 1, .commits = 1};
    for (int letter; (letter = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (!parse_option(letter, &options)) {
            (void)fputs(usage, stderr);
            return 2;
        }
    }
    json_object_seed(1);
    struct run_result *result =
        mmap(NULL, sizeof(*result), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint64_t seed = options.seed, commits = 0, versions = 0, failures = 0;
    for (; commits < options.commits && failures < (options.keep_going ? failures_max : 1);
         seed++) {
        int status = run_in_child(seed, options.sabotage, result);
        if (status == EXIT_VIOLATION && options.sabotage != SABOTAGE_NONE) {
            printf("seed %" PRIu64 " catches the missing rule \"%s\"\n", seed,
                   sabotage_names[options.sabotage]);
            return 0;
        }
        struct run_result first = *result;
        if (status == 0 && options.twice &&
            (run_in_child(seed, options.sabotage, result) != 0 || result->digest != first.digest)) {
            printf("the second run differs from the first\n");
            status = 1;
        }
        if (status != 0)
            printf("seed %" PRIu64 " failed; to see how: %s --seed %" PRIu64 " --trace\n", seed,
                   argv[0], seed);
        failures += status != 0;
        commits += first.commits;
        versions += first.versions;
    }
    printf("seeds %" PRIu64 " to %" PRIu64 ": %" PRIu64 " commits in %" PRIu64 " versions, %" PRIu64
           " seeds failed\n",
           options.seed, seed - 1, commits, versions, failures);
    if (options.sabotage != SABOTAGE_NONE)
        printf("no seed caught the missing rule\n");
    return failures > 0 || options.sabotage != SABOTAGE_NONE;
}
