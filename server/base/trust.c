#include "server/base/trust.h"

#include <stdbool.h>
#include <unistd.h>

/* The libcurl in the wheel is Debian's, and looks for a folder of certificates that are named by
 * their hashes. Fedora, Red Hat and Amazon Linux keep theirs in this one file instead. */
static const char red_hat_bundle[] = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem";
static const char debian_settings[] = "/etc/ca-certificates.conf";

static bool is_like_red_hat(void)
{
    return access(debian_settings, F_OK) != 0 && access(red_hat_bundle, R_OK) == 0;
}

void trust_set(CURL *easy, const char *ca_file)
{
    if (ca_file == NULL && is_like_red_hat())
        ca_file = red_hat_bundle;
    if (ca_file != NULL) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, ca_file);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
        return;
    }
    /* The system's folder is searched on demand; its bundle is parsed for every connection. */
    char *folder = NULL;
    if (curl_easy_getinfo(easy, CURLINFO_CAPATH, &folder) == CURLE_OK && folder != NULL)
        curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
}
