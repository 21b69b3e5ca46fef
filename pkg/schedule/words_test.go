package schedule_test

import "testing"

func TestWords(t *testing.T) {
	for _, row := range []struct{ expr, want string }{
		{"", "Only when started by hand"},
		{"rate(1 minute)", "Every minute"},
		{"@every 90s", "Every 1 minute and 30 seconds"},
		{"rate(2 days)", "Every 2 days"},
		{"@delay 30s", "30 seconds after the previous run ends"},
		{"2027-01-04T14:00:00Z", "Once, at 09:00 on 4 January 2027"},
		{"0 0 9 ? * 2", "At 09:00 on Monday"},
		{"0 9 * * 1", "At 09:00 on Monday"},
		{"* * * * * ?", "Every second"},
		{"*/5 * * * * ?", "Every 5 seconds"},
		{"* * * * *", "Every minute"},
		{"@hourly", "Every hour"},
		{"0 */2 * * *", "Every 2 hours"},
		{"*/7 * * * *", "Every 7th minute from 0 through 56 of every hour"},
		{"5 */15 * * * ?", "At second 5 of every 15th minute"},
		{"5 * 9 * * ?", "At second 5 of every minute from 09:00 through 09:59"},
		{"* 11 2 * * ?", "Every second of minute 11 of hour 2"},
		{"*/10 9-17 * * 1-5", "Every 10 minutes from 09:00 through 17:59 on Monday through Friday"},
		{"0 30 22-2 * * ?", "At minute 30 of every hour from 22:00 through 02:59"},
		{"0 1-23/2 * * *", "At minute 0 of every 2nd hour from 1 through 23"},
		{"15 0 9,17 * * ?", "At 09:00:15 and 17:00:15 every day"},
		{"0 0 0 ? * FRI-MON", "At 00:00 on Friday through Monday"},
		{"0 0 0 1,12,22 * ?", "At 00:00 on the 1st, 12th and 22nd of the month"},
		{"0 0 0 */2 * ?", "At 00:00 on every 2nd day from the 1st through the 31st of the month"},
		{"0 0 0 15W,L * ?", "At 00:00 on the weekday nearest the 15th and the last day of the month"},
		{"0 0 0 L-2W * ?", "At 00:00 on the weekday nearest the 3rd-to-last day of the month"},
		{"0 0 0 LW 6,12 ?", "At 00:00 on the last weekday of June and December"},
		{"0 0 0 ? * 6L", "At 00:00 on the last Friday of the month"},
		{"0 0 0 ? NOV THU#4 2027-2030", "At 00:00 on the fourth Thursday of November in 2027 through 2030"},
		{"0 0 0 1 1 ? 2028/4", "At 00:00 on the 1st of January in every 4th year from 2028 through 2196"},
		{"0 0 13 * 5", "At 00:00 on the 13th of the month and on Friday"},
		{"0 0 1-31 * 5", "At 00:00 every day"},
		{"0 0 0 13 * FRI", "At 00:00 on the 13th of the month if it falls on Friday"},
	} {
		if got := parse(t, row.expr, newYork).Words(); got != row.want {
			t.Errorf("%q:\n got %q\nwant %q", row.expr, got, row.want)
		}
	}
}
