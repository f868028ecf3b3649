#include "base/trust.h"

#include "base/memory.h"

#include <unistd.h>

const char *system_ca_file(void)
{
    static const char *const bundles[] = {
        "/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Arch */
        "/etc/pki/tls/certs/ca-bundle.crt",   /* Red Hat, Amazon Linux */
        "/etc/ssl/ca-bundle.pem",             /* SUSE */
    };
    const char *chosen = getenv("SSL_CERT_FILE");
    if (chosen != NULL && *chosen != 0)
        return chosen;
    for (size_t i = 0; i < COUNT_OF(bundles); i++)
        if (access(bundles[i], R_OK) == 0)
            return bundles[i];
    return bundles[0];
}
