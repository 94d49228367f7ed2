// SPDX-License-Identifier: MIT OR Apache-2.0
/* A pool of threads that take jobs from a queue, and do them in the C library and the kernel. */
#include <pthread.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define THREADS 4
#define WORDS 200

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int jobs = 300;

static int take_job(void)
{
	pthread_mutex_lock(&lock);
	int job = jobs--;
	pthread_mutex_unlock(&lock);
	return job;
}

static int by_text(const void *one, const void *other)
{
	return strcmp(*(char *const *)one, *(char *const *)other);
}

static void *work(void *unused)
{
	FILE *log = fopen("/dev/null", "w");
	char *words[WORDS];
	regex_t pattern;

	for (int job; (job = take_job()) > 0;) {
		regcomp(&pattern, "^[0-9]*(1|22)+\\.[0-9]{2,}$", REG_EXTENDED);
		for (int word = 0; word < WORDS; word++)
			snprintf(words[word] = malloc(32), 32, "%f", job * 1e3 / (word + 1));
		qsort(words, WORDS, sizeof(*words), by_text);
		for (int word = 0; word < WORDS; word++) {
			if (!regexec(&pattern, words[word], 0, NULL, 0)) {
				fputs(words[word], log);
				fflush(log);
			}
			free(words[word]);
		}
		regfree(&pattern);
	}
	return NULL;
}

int main(void)
{
	pthread_t threads[THREADS];

	for (int thread = 0; thread < THREADS; thread++)
		pthread_create(&threads[thread], NULL, work, NULL);
	for (int thread = 0; thread < THREADS; thread++)
		pthread_join(threads[thread], NULL);
	return 0;
}
