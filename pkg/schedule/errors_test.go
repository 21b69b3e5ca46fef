package schedule_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/schedule"
)

func checkRefused(t *testing.T, expr, zone, code, mention string) {
	t.Helper()
	_, err := schedule.Parse(expr, zone)
	p, ok := errors.AsType[*problem.Error](err)
	field, _, _ := strings.Cut(code, ".")
	if !ok || string(p.Code) != code || p.Field != field || p.Fix == "" ||
		!strings.Contains(p.Error(), mention) || strings.Contains(p.Error(), "{") {
		t.Errorf("Parse(%.40q, %.40q) = %#v, want %s with %q", expr, zone, err, code, mention)
	}
}

func TestBadSchedules(t *testing.T) {
	for _, row := range []struct{ expr, code, mention string }{
		{"0 0 0 31 2 ?", "never_fires", "0 0 0 31 2 ?"},
		{"0 0 30 2 *", "never_fires", "never fires"},
		{"0 0 0 29 2 ? 2100", "never_fires", "2100"},
		{"0 0 0 L-30W 4 ?", "never_fires", "L-30W"},
		{"0 0 0 1 * MON#2", "never_fires", "MON#2"},
		{strings.Repeat("1,", 600) + "1 * * * *", "too_long", "1024"},
		{"0 0 9 * * ？", "character", "？"},
		{"0 0 9 * * \x1b[2J", "character", `\x1b`},
		{"every day", "field_count", "has 2"},
		{"0 0 0 * * ? * *", "field_count", "has 8"},
		{"TZ=UTC", "zone_prefix", "zone field"},
		{"CRON_TZ=Asia/Tokyo 0 9 * * *", "zone_prefix", `put "Asia/Tokyo"`},
		{"@reboot", "shorthand", "@reboot"},
		{"rate(5 minutes", "form", "closing bracket"},
		{"60 0 0 * * ?", "value", `"60" is not valid in the second field`},
		{"0 1,,2 0 * * ?", "value", `"1,,2" is not valid in the minute field`},
		{"0 0 L * * ?", "value", "hour field"},
		{"0 0 0 1,32 * ?", "value", `"32" is not valid in the day of month field`},
		{"0 0 0 1 JANE ?", "value", "month field"},
		{"0 0 0 ? * 0", "value", "1 = Sunday"},
		{"0 0 0 * * ? 2200", "value", "year field"},
		{"0/0 * * * * ?", "step", "second field"},
		{"0 0/60 * * * ?", "step", "1 to 59"},
		{"0 0 0 ? * 2-FRI", "mixed_range", "2-FRI"},
		{"0 0 0 * * ? 2030-2029", "year_order", "2030-2029"},
		{"0 0 0 0W * ?", "month_day", "0W"},
		{"0 0 0 L-31 * ?", "month_day", "L-31"},
		{"0 0 0 1-5W * ?", "month_day", "1-5W"},
		{"0 0 0 ? * 2#1,4", "nth_weekday", "2#1,4"},
		{"0 0 0 ? * MON#6", "nth_weekday", "MON#6"},
		{"0 0 0 ? * 2,6L", "nth_weekday", "no list"},
		{"0 0 0 ? * ?", "day_fields", "exactly one"},
		{"0 0 0 * * * 2030", "day_fields", "exactly one"},
		{"0 0 9 * * 1-5", "ambiguous_weekday", "MON-FRI"},
		{"0 0 9 * * */2", "ambiguous_weekday", "*/2"},
		{"0 0 9 * * 5L", "ambiguous_weekday", "5L"},
		{"60 * * * *", "unix_value", "minute field"},
		{", * * * *", "unix_value", "minute field"},
		{"*-5 * * * *", "unix_value", "*-5"},
		{"0 22-2 * * *", "unix_value", `"22-2" is not valid in the hour field`},
		{"0 0 L * *", "unix_value", "six-field"},
		{"0 0 1 13 *", "unix_value", "the month field"},
		{"0 0 * * 7,8", "unix_value", `"7,8" is not valid in the day of week field`},
		{"*/90 * * * *", "step", "@every"},
		{"cron(0 9 * * ?)", "eventbridge_field_count", "has 5"},
		{"cron(0 9 * * MON *)", "day_fields", "MON"},
		{"cron(0 24 * * ? *)", "value", "hour field"},
		{"@every", "duration", "90s"},
		{"@every 1d", "duration", "1d"},
		{"@every 1500ms", "period", "whole number of seconds"},
		{"@delay 0s", "period", "0s"},
		{"rate(-1 hours)", "period", "-1 hours"},
		{"rate(99999999999999999999 days)", "period", "36500"},
		{"rate(1 week)", "amount", "1 week"},
		{"delay(1.5 hours)", "amount", "1.5 hours"},
		{"at(2027-02-30T09:00:00)", "time", "2027-02-30"},
		{"2027-01-04 09:00", "time", "at("},
	} {
		checkRefused(t, row.expr, "", "schedule."+row.code, row.mention)
	}
}

func TestBadZones(t *testing.T) {
	for _, row := range []struct{ zone, code, mention string }{
		{"Mars/Olympus", "unknown", "Mars/Olympus"},
		{"Local", "unknown", "Local"},
		{"localtime", "unknown", "localtime"},
		{"right/UTC", "unknown", "right/UTC"},
		{"America", "unknown", "America"},
		{"Europe//Berlin", "unknown", "Europe//Berlin"},
		{"+08:00", "unknown", "Asia/Shanghai"},
		{"UTC\x1b", "unknown", `UTC\x1b`},
		{strings.Repeat("A", 1<<20), "unknown", "AAA"},
		{"utc", "spelling", `"UTC"`},
		{"america/new york", "spelling", `"America/New_York"`},
		{"europe/ISLE_OF_MAN", "spelling", `"Europe/Isle_of_Man"`},
		{"etc/gmt+5", "spelling", `"Etc/GMT+5"`},
	} {
		checkRefused(t, "@daily", row.zone, "zone."+row.code, row.mention)
	}
}
