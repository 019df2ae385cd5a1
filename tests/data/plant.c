/*
 * Defects for the survey to find. As a preloaded library it acts at the end of each transaction
 * of the apply worker or the walsender, as the settings plant.apply and plant.decode say.
 */
#include "postgres.h"

#include <signal.h>
#include <unistd.h>

#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "replication/walsender.h"
#include "utils/guc.h"
#include "utils/memutils.h"

PG_MODULE_MAGIC;

static char *in_apply, *in_decode;
static void *volatile sink;

static pg_noinline void
keep(const char *name, MemoryContext *context)
{
	if (!*context)
		*context = AllocSetContextCreateInternal(TopMemoryContext, name, ALLOCSET_DEFAULT_SIZES);
	sink = MemoryContextAlloc(*context, 8);	/* 16 bytes with its header */
}

static void
at_end(XactEvent event, void *unused)
{
	static MemoryContext leaked, cached;
	static int count;
	const char *defects = am_walsender ? in_decode : MyBackendType == B_BG_WORKER ? in_apply : "";

	if (event != (am_walsender ? XACT_EVENT_ABORT : XACT_EVENT_COMMIT))
		return;
	count++;
	if (strstr(defects, "context"))
		keep("planted leak", &leaked);
	if (strstr(defects, "cache") && count < 1000)
		keep("planted cache", &cached);
	if (strstr(defects, "malloc"))
		sink = malloc(16);
	if (strstr(defects, "warning") && count % 10 == 0)
		elog(WARNING, "planted: %d things were left open", count);
	if (strstr(defects, "syscalls"))
		for (int n = 0; n < 4; n++)
			getppid();
	if (strstr(defects, "crash") && count == 10)
		raise(SIGSEGV);
	if (strstr(defects, "counted") && count == 10 && strstr(getenv("LD_PRELOAD") ?: "", "vgpreload"))
		raise(SIGSEGV);
	if (strstr(defects, "killed") && count == 10)
		raise(SIGKILL);
	if (strstr(defects, "sleep"))
		pg_usleep(1000);
	if (strstr(defects, "work"))
		for (volatile int n = 0; n < 2000; n++)
			;
}

void
_PG_init(void)
{
	DefineCustomStringVariable("plant.apply", "", NULL, &in_apply, "", PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("plant.decode", "", NULL, &in_decode, "", PGC_SIGHUP, 0, NULL, NULL, NULL);
	RegisterXactCallback(at_end, NULL);
}
