-- The sliding log. KEYS[1] is a sorted set of the allowed requests, scored by time. ARGV is the
-- request's time, the period, the limit and the TTL.
-- Returns the retry delay, which is 0 if the request is allowed, and the amount by which the request
-- is more than one period behind the newest entry.
local now, period, limit = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local function format_integer(number) return string.format('%.0f', number) end
local function get_score_from_end(rank)
  return tonumber(redis.call('ZRANGE', KEYS[1], format_integer(-rank), format_integer(-rank), 'WITHSCORES')[2])
end

-- Client clocks differ. Entries after `now` are counted too, and entries are retained for two periods, so a
-- request up to one period behind sees every entry that shares a window with it. An older one is rejected.
local newest, blocking = get_score_from_end(1), get_score_from_end(limit)
local excess_lag = math.max(newest and newest - period - now or 0, 0)
local delay = math.max(excess_lag, blocking and blocking + period - now or 0)
if delay > 0 then return { delay, excess_lag } end

redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', format_integer(now - 2 * period))
redis.call('ZADD', KEYS[1], ARGV[1], ARGV[1] .. ':' .. redis.call('ZCOUNT', KEYS[1], ARGV[1], ARGV[1]))
redis.call('PEXPIRE', KEYS[1], ARGV[4])
return { 0, 0 }
