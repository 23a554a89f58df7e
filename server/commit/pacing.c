#include "server/commit/pacing.h"

#include "core/base/macros.h"
#include "server/base/system.h"

enum { waits_per_round = 3, fades_one_in = 8 };

void pacing_begin_round(struct pacing *pacing, int64_t now_ns)
{
    pacing->began_ns = now_ns;
    pacing->until_ns = 0;
}

void pacing_note_group(struct pacing *pacing, size_t count, int64_t took_ns)
{
    pacing->answered += count;
    pacing->busy_ns += took_ns;
}

void pacing_note_version(struct pacing *pacing, int64_t checking_ns, int64_t writing_ns)
{
    /* One long wait is not to outweigh many versions. */
    pacing->checking_ns += MIN(checking_ns, 4 * writing_ns) - pacing->checking_ns / fades_one_in;
    pacing->writing_ns += writing_ns - pacing->writing_ns / fades_one_in;
}

/* With a margin, because waiting for the other half's write counts as checking. */
static bool checks_are_slow(const struct pacing *pacing)
{
    return pacing->checking_ns > pacing->writing_ns + pacing->writing_ns / 8;
}

void pacing_end_round(struct pacing *pacing, size_t waiting, int64_t now_ns)
{
    if (pacing->answered == 0)
        return;
    int64_t wait_ns =
        MIN(waits_per_round * pacing->busy_ns, (int64_t)pacing_wait_ms_max * NS_PER_MS);
    bool was_contended = pacing->expected > 1;
    pacing->expected = pacing->answered + waiting;
    if (pacing->busy_ns < (int64_t)pacing_quick_round_ms * NS_PER_MS)
        pacing->expected = MIN(pacing->expected, (size_t)pacing_large_group);
    else if (checks_are_slow(pacing) && pacing->expected / 2 >= pacing_large_group)
        pacing->expected /= 2;
    pacing->until_ns = was_contended ? now_ns + wait_ns : 0;
    pacing->answered = 0;
    pacing->busy_ns = 0;
}

int64_t pacing_waits_until(const struct pacing *pacing, size_t waiting, int64_t now_ns)
{
    return waiting < pacing->expected && now_ns < pacing->until_ns ? pacing->until_ns : 0;
}
