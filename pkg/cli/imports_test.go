package cli_test

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/client"
	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/wire"
	"github.com/secondhand-scheduler/secondhand/pkg/xxlimport/migrate"
	"github.com/secondhand-scheduler/secondhand/pkg/xxlimport/sample"
	"github.com/secondhand-scheduler/secondhand/pkg/xxlimport/source"
)

const importLine = "import xxl-job --zone America/New_York --dump -"

type row = sample.Row

// migration is a server, and a database to bring to it.
type migration struct {
	shell
	sample.Database
	api *client.Client
}

func newMigration(t *testing.T, jobs ...row) *migration {
	const key = "a-key-for-the-tests-of-the-importer"
	s := newShell(t).with("SECONDHAND_API_KEY", key)
	url := s.serve().URL
	api, err := client.New(client.Config{URL: url, Token: key})
	if err != nil {
		t.Fatal(err)
	}
	groups := []row{{"id": 1, "app_name": "billing", "title": "账单", "address_list": "http://127.0.0.1:1/cached"}}
	return &migration{s.with("SECONDHAND_URL", url), sample.Database{Groups: groups, Jobs: jobs}, api}
}

// bring imports, and checks the notices, given as "code subject".
func (m *migration) bring(flags string, notices ...string) migrate.Report {
	m.t.Helper()
	report := result[migrate.Report](m.piping(m.SQL()), importLine+" "+flags)
	var got []string
	for _, n := range report.Notices {
		got = append(got, n.Code+" "+n.Subject)
	}
	slices.Sort(got)
	m.same(got, slices.Sorted(slices.Values(notices)))
	return report
}

func (m *migration) job(id int) job.Job {
	m.t.Helper()
	return result[job.Job](m.shell, fmt.Sprint("job get billing/xxl-", id))
}

func (m *migration) same(got, want any) {
	m.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		m.t.Errorf("got %v, want %v", got, want)
	}
}

func changes(items []wire.ImportedItem) (all []job.Change) {
	for _, item := range items {
		all = append(all, item.Change)
	}
	return all
}

func TestImportMendsWhatItCanAndNamesTheRest(t *testing.T) {
	m := newMigration(t,
		sample.Job(1, row{"child_jobid": "2,99", "alarm_email": "ops@example.com,nobody", "executor_fail_retry_count": 500}),
		sample.Job(2, row{"child_jobid": "1", "schedule_conf": "0 0 2 ? * MON-FRI/2", "executor_block_strategy": "COVER_EARLY"}),
		sample.Job(3, row{"schedule_conf": "0 0 0 30 2 ?"}),
		sample.Job(4, row{"job_group": 9}),
		sample.Job(5, row{"glue_type": "GLUE_SHELL", "glue_source": strings.Repeat("x", job.MaxGlue+1)}),
		sample.Job(6, row{"child_jobid": "5", "schedule_conf": "0 0 0 1 1 ? 2020"}))
	m.Groups = append(m.Groups, row{"id": 2, "app_name": "billing", "address_type": 1, "address_list": "http://127.0.0.1:1/, ftp://127.0.0.1"})
	notices := []string{"address_dropped group 2", "address_dropped job 1", "child_dropped job 1", "value_changed job 1", "child_dropped job 2", "value_changed job 2",
		"made_manual job 3", "not_imported job 4", "not_imported job 5", "child_dropped job 6"}
	var differences []string
	for _, d := range m.bring("--dry-run", notices...).Differences {
		differences = append(differences, fmt.Sprint(d.Code, d.Jobs))
	}
	m.same(differences, "[alarm_mail[1] schedule_ended[6] clock_change[1 2] retry_backoff[1] block_strategy[2] misfire[1 2]]")
	m.piping(m.SQL()).ok(":00:00 CET", importLine+" --dry-run")
	m.piping(m.SQL()[:len(m.SQL())-30]).fails(1, "line ", importLine)
	m.fails(2, "zone", "import xxl-job --dump -")
	m.same(strings.Contains(m.ok("", "group list"), "billing"), false)

	m.same(changes(m.bring("", notices...).Jobs), "[created created created skipped skipped created]")
	first := m.job(1)
	m.same([]any{first.ID, first.Paused, first.Zone, first.Children(), first.Alerts.Email}, "[1 true America/New_York [2] [ops@example.com]]")
	m.same([]string{m.job(2).Schedule, m.job(3).Schedule}, "[0 0 2 ? * MON-FRI manual]")
	m.same(result[wire.Executors](m.shell, "group executors billing").Live, "[]")
	m.same(result[wire.Executors](m.shell, "group executors billing-2").ExecutorSettings, "{billing [http://127.0.0.1:1/]}")
	again := m.bring("", notices...)
	m.same(changes(slices.Concat(again.Groups, again.Jobs[:3])), slices.Repeat([]job.Change{job.Unchanged}, 5))
	m.same(m.job(1).Revision, first.Revision)
}

func TestImportGivesNewIDsForThoseTaken(t *testing.T) {
	m := newMigration(t, sample.Job(1, nil), sample.Job(5000, row{"child_jobid": "1"}))
	m.ok("", "group create mine")
	m.ok("", "job create mine/ping --url http://127.0.0.1:1/")
	m.bring("--dry-run", "new_id group 1", "new_id job 1")
	report := m.bring("", "new_id group 1", "new_id job 1")
	m.same(report.Groups[0].ID, 100_002)
	m.same(m.job(5000).Children(), []int32{report.Jobs[0].ID})
	m.ok("", "job create mine/pong --url http://127.0.0.1:1/")
	m.same([]bool{report.Jobs[0].ID > 105_000, result[job.Job](m.shell, "job get mine/pong").ID > 105_000}, "[true true]")
	m.same(changes(m.bring("").Jobs), "[unchanged unchanged]")

	m.Jobs = []row{sample.Job(5000, row{"add_time": "2021-01-01 00:00:00"})}
	m.piping(m.SQL()).fails(1, "another database", importLine)
	m.bring("--source second", "new_id group 1", "new_id job 5000")
}

func TestLaterImportBringsOnlyWhatChangedThere(t *testing.T) {
	m := newMigration(t, sample.Job(1, nil), sample.Job(2, nil), sample.Job(3, nil), sample.Job(4, nil), sample.Job(5, nil))
	m.bring("")
	m.ok("resumed 5 of", "import resume --group billing --from", time.Now().Add(time.Hour).Format(time.RFC3339))
	m.ok("", "job edit billing/xxl-2 --params ours")
	m.ok("", "job edit billing/xxl-3 --params ours")
	m.ok("", "job delete billing/xxl-4")
	theirs := row{"executor_param": "theirs", "trigger_status": 0}
	m.Jobs = []row{sample.Job(1, theirs), sample.Job(2, theirs), sample.Job(3, nil), sample.Job(4, theirs), sample.Job(6, nil)}
	m.Groups[0]["title"] = "Billing"
	for _, want := range []string{"[updated skipped unchanged skipped created]", "[unchanged skipped unchanged skipped unchanged]"} {
		m.same(changes(m.bring("", "edited_on_both_sides job 2", "deleted_here job 4", "gone job 5").Jobs), want)
	}
	m.same([]any{m.job(1).Payload(), m.job(1).Paused, m.job(2).Payload(), m.job(3).Payload(), m.job(6).Paused}, "[theirs false ours ours true]")
	m.ok("Billing", "group list")
}

func TestResumeKeepsThePhaseAndStartsOnTheSecond(t *testing.T) {
	from := time.Now().Add(time.Hour).Truncate(time.Second)
	rate := func(next time.Time) row {
		return sample.Job(1, row{"schedule_type": "FIX_RATE", "schedule_conf": "70", "trigger_next_time": next.UnixMilli() + 345})
	}
	m := newMigration(t, rate(from.Add(-697*time.Second)), sample.Job(2, row{"schedule_conf": "* * * * * ?"}), sample.Job(3, row{"trigger_status": 0}))
	m.bring("")
	m.Jobs[0] = rate(from.Add(-627 * time.Second))
	m.same(m.bring("").Jobs[0].Change, job.Unchanged)
	m.ok("resumed 2 of the 3", "import resume --group billing --from", from.Format(time.RFC3339))
	m.same([]any{m.job(1).Next[0].Sub(from), m.job(2).Next[0].Sub(from), m.job(3).Paused}, "[3s 0s true]")
	m.ok("", "job pause billing/xxl-2")
	m.ok("resumed 0 of", "import resume --group billing --from", from.Format(time.RFC3339))
	m.fails(1, "no job of the group", "import resume --group default --from", from.Format(time.RFC3339))
}

func TestResumeFromThePastMakesUpEachFire(t *testing.T) {
	m := newMigration(t, sample.Job(1, row{"schedule_conf": "* * * * * ?"}), sample.Job(2, row{"schedule_conf": "* * * * * ?", "job_group": 2}))
	m.Groups = append(m.Groups, row{"id": 2, "app_name": "early"})
	m.bring("")
	from := time.Now().Truncate(time.Second).Add(time.Second)
	m.ok("fires not made up", "import resume --group early --from", from.Add(-time.Minute).Format(time.RFC3339))
	time.Sleep(time.Until(from.Add(time.Second)))
	m.ok("resumed 1 of", "import resume --group billing --from", from.Format(time.RFC3339))
	var runs []job.Run
	for deadline := time.Now().Add(20 * time.Second); len(runs) < 2; time.Sleep(50 * time.Millisecond) {
		if runs = result[[]job.Run](m.shell, "run list --job billing/xxl-1 --state failed"); time.Now().After(deadline) {
			t.Fatalf("got %v, want two runs that found no executor", runs)
		}
	}
	slices.Reverse(runs)
	m.same([]time.Duration{runs[0].PlannedAt.Sub(from), runs[1].PlannedAt.Sub(from)}, "[0s 1s]")
}

func TestImportBringsCodeUsersAndReports(t *testing.T) {
	m := newMigration(t, sample.Job(1, row{"glue_type": "GLUE_SHELL", "glue_source": "echo now\r\n"}))
	for i := 1; i <= 11; i++ { // more than one request holds
		m.Code = append(m.Code, row{"id": i, "job_id": 1, "glue_type": "GLUE_SHELL", "glue_source": strings.Repeat("x", 200<<10), "glue_remark": fmt.Sprint("v", i), "add_time": "2024-01-02 03:04:05"})
	}
	m.Days = []row{{"id": 1, "trigger_day": "2024-01-02 00:00:00", "suc_count": 40, "fail_count": 2}}
	m.Users = []row{
		{"id": 1, "username": "admin", "password": fmt.Sprintf("%x", md5.Sum([]byte("theirs"))), "role": 1},
		{"id": 2, "username": "shipped", "password": fmt.Sprintf("%x", sha256.Sum256([]byte("123456"))), "role": 1},
		{"id": 3, "username": "oncall", "password": fmt.Sprintf("%x", md5.Sum([]byte("theirs"))), "permission": "1,8"},
	}
	m.bring("", "user_exists user admin", "user_locked user shipped", "permission_dropped user oncall")
	for _, try := range []struct {
		user, password string
		works          bool
	}{{"admin", "theirs", false}, {"shipped", "123456", false}, {"oncall", "theirs", true}} {
		if _, err := m.api.SignIn(t.Context(), try.user, try.password); (err == nil) != try.works {
			t.Errorf("signing in as %s: %v", try.user, err)
		}
	}
	m.ok("billing:operator", "user list")
	m.ok("", "user delete oncall")
	again := m.bring("", "user_exists user admin", "permission_dropped user oncall")
	m.same([]any{changes(again.Users), again.Jobs[0].WantsCode}, "[[skipped unchanged unchanged] false]")
	versions := result[[]job.GlueVersion](m.shell, "job code list billing/xxl-1")
	m.same([]any{len(versions), versions[1].Remark, versions[11].Remark, versions[11].SavedAt.UTC()}, "[12 v11 v1 2024-01-02 08:04:05 +0000 UTC]")
	m.same(result[[]job.DayReport](m.shell, "report --from 2024-01-02 --to 2024-01-02")[0].Counts, job.Counts{Succeeded: 40, Failed: 2})
}

func TestJobMadeManualShowsAsRunningAndIsNotResumed(t *testing.T) {
	m := newMigration(t, sample.Job(1, row{"schedule_conf": "0 0 0 30 2 ?"}), sample.Job(2, row{"trigger_status": 0}))
	lines := strings.Split(m.piping(m.SQL()).ok("", importLine+" --dry-run"), "\n")
	m.same([]string{strings.Fields(lines[1])[3], strings.Fields(lines[2])[3]}, "[running stopped]")
	m.bring("", "made_manual job 1")
	m.ok("resumed 0 of", "import resume --group billing --from", time.Now().Add(time.Hour).Format(time.RFC3339))
	m.same(m.job(1).Paused, true)
}

func TestDryRunStaysAlignedPastEmptyCells(t *testing.T) {
	m := newMigration(t, sample.Job(1, nil), sample.Job(2, row{"job_group": 9}), sample.Job(3, row{"schedule_type": "NONE"}),
		sample.Job(4, row{"schedule_conf": "0 0 2 ? * MON-FRI"}))
	lines := strings.Split(m.piping(m.SQL()).ok("", importLine+" --dry-run"), "\n")
	for _, heading := range []string{"JOB", "CHANGE", "IN XXL-JOB", "SCHEDULE", "NEXT FIRE"} {
		at := strings.Index(lines[0], heading)
		for _, line := range lines[1:5] {
			if len(line) <= at || line[at-2:at] != "  " || line[at] == ' ' {
				t.Errorf("no cell starts under %s:\n%s\n%s", heading, lines[0], line)
			}
		}
	}
}

func TestNoticeGivesAGroupsNewIDAndName(t *testing.T) {
	m := newMigration(t, sample.Job(1, nil))
	m.ok("", "group create billing")
	m.piping(m.SQL()).ok("a new one, and the name billing-2", importLine+" --dry-run")
	m.piping(m.SQL()).ok("now group 100002, named billing-2", importLine)
}

func shellJob(id int, source string) row {
	return sample.Job(id, row{"glue_type": "GLUE_SHELL", "glue_source": source, "glue_remark": source})
}

// remarks lists a job's versions, newest first.
func (m *migration) remarks(id int) (all []string) {
	for _, v := range result[[]job.GlueVersion](m.shell, fmt.Sprint("job code list billing/xxl-", id)) {
		all = append(all, fmt.Sprint(v.Number, ":", v.Remark))
	}
	return all
}

func TestLaterImportKeepsTheVersionsHere(t *testing.T) {
	m := newMigration(t, shellJob(1, "first"))
	m.Code = []row{{"id": 1, "job_id": 1, "glue_type": "GLUE_SHELL", "glue_source": "old", "glue_remark": "old", "add_time": "2024-01-02 03:04:05"}}
	m.bring("")
	m.Jobs[0] = shellJob(1, "second")
	for range 2 {
		m.bring("")
		m.same(m.remarks(1), "[3:second 2:first 1:old]")
	}
}

func TestRepeatFinishesAHistoryUnlessTheJobHasChanged(t *testing.T) {
	m := newMigration(t, shellJob(1, "first"), shellJob(2, "first"))
	for id := 1; id <= 2; id++ {
		m.Code = append(m.Code, row{"id": id, "job_id": id, "glue_type": "GLUE_SHELL", "glue_source": "old", "glue_remark": "old", "add_time": "2024-01-02 03:04:05"})
	}
	snapshot, err := source.ReadDump(strings.NewReader(m.SQL()))
	m.same(err, nil)
	zone, err := time.LoadLocation("America/New_York")
	m.same(err, nil)
	ctx, cut := context.WithCancel(t.Context())
	defer cut()
	_, err = migrate.Run(ctx, m.api, snapshot, migrate.Options{Source: "xxl-job", Zone: zone, Progress: func(step string, _, _ int) {
		if step == "importing jobs" {
			cut()
		}
	}})
	m.same([]any{err != nil, m.remarks(1)}, "[true [1:first]]")
	m.Jobs[1] = shellJob(2, "second")
	m.bring("", "version_dropped job 2")
	m.bring("")
	m.same([][]string{m.remarks(1), m.remarks(2)}, "[[2:first 1:old] [2:second 1:first]]")
}
