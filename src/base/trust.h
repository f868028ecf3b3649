/* Whom TLS clients trust when they are told nothing else. */
#pragma once

/* SSL_CERT_FILE, or the system's bundle of certificates, in place of the one that curl was built
 * with, which is missing wherever StreamLake is installed. */
const char *system_ca_file(void);
