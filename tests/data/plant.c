/*
 * Defects for the survey to find. As a preloaded library it acts at the end of each transaction
 * of the apply worker or the walsender, as the settings plant.apply and plant.decode say.
 * plant.worker is for a parallel apply worker alone, and plant.write for the publisher's clients.
 */
#include "postgres.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xact.h"
#include "executor/executor.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "replication/logicallauncher.h"
#include "replication/logicalworker.h"
#include "replication/message.h"
#include "replication/slot.h"
#include "replication/walsender.h"
#include "replication/worker_internal.h"
#include "utils/guc.h"
#include "utils/memutils.h"

PG_MODULE_MAGIC;

static char *in_apply, *in_decode, *in_worker, *in_write;
static int statements;	/* of triggers, in this transaction */
static void *volatile sink;

static pg_noinline void
keep(const char *name, MemoryContext *context)
{
	if (!*context)
		*context = AllocSetContextCreateInternal(TopMemoryContext, name, ALLOCSET_DEFAULT_SIZES);
	sink = MemoryContextAlloc(*context, 8);	/* 16 bytes with its header */
}

/* It takes two features: a trigger, and a subscription in binary. */
static void
at_a_statement(QueryDesc *query, int flags)
{
	if (MySubscription && MySubscription->binary && strstr(in_apply, "square"))
	{
		statements++;
		for (volatile int n = 0; n < 60 * statements; n++)
			;
	}
	standard_ExecutorStart(query, flags);
}

static const char *
defects_of_this_process(void)
{
	if (am_walsender)
		return in_decode;
	if (MyBackendType == B_BACKEND)
		return in_write;
	if (IsLogicalParallelApplyWorker() && *in_worker)
		return in_worker;
	return MyBackendType == B_BG_WORKER ? in_apply : "";
}

static void
at_end(XactEvent event, void *unused)
{
	static MemoryContext leaked, cached, slab;
	static int count;
	const char *defects = defects_of_this_process();

	if (event == XACT_EVENT_PRE_COMMIT && strstr(defects, "wal") && GetTopTransactionIdIfAny())
		LogLogicalMessage("planted", (char[400]) {0}, 400, true, false);
	if (event != (am_walsender ? XACT_EVENT_ABORT : XACT_EVENT_COMMIT))
		return;
	count++;
	statements = 0;
	if (strstr(defects, "slab"))
	{
		if (!slab)
			slab = SlabContextCreate(TopMemoryContext, "planted slab", SLAB_DEFAULT_BLOCK_SIZE, 24);
		sink = MemoryContextAlloc(slab, 24);	/* 32 bytes with its header */
	}
	/* Not in each commit, or a long run would reach the machine's limit on open files. */
	if (strstr(defects, "descriptor") && count % (IsLogicalWorker() ? 10 : 1) == 0)
		sink = (void *) (intptr_t) dup(2);
	if (strstr(defects, "rarely") && count % 1000 == 0)
		pg_usleep(50000);
	if (strstr(defects, "late") && count == 1 && IsLogicalWorker())
		pg_usleep(900000);
	/* The first leader that may have workers gives them up for good. */
	if (strstr(defects, "suspend") && IsLogicalWorker() && !am_parallel_apply_worker() &&
		max_parallel_apply_workers_per_subscription > 0 && count == 10 && mkdir("suspended", 0700) == 0)
	{
		MyLogicalRepWorker->parallel_apply = false;
		elog(LOG, "parallel apply suspended: planted");
	}
	if (strstr(defects, "hold") && MyReplicationSlot)
		MyReplicationSlot->candidate_restart_valid = PG_UINT64_MAX;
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
	DefineCustomStringVariable("plant.worker", "", NULL, &in_worker, "", PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("plant.write", "", NULL, &in_write, "", PGC_SIGHUP, 0, NULL, NULL, NULL);
	ExecutorStart_hook = at_a_statement;
	RegisterXactCallback(at_end, NULL);
}
