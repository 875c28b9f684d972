-- The sliding counter. KEYS[1] is a hash with the latest time, and the counts of the fixed window that
-- contains it and of the previous one. ARGV is the request's time, the period, the limit and the TTL.
-- Returns whether the request is allowed, those three fields without the request, and the amount by
-- which the request is more than one period behind the latest time.
local now, period, limit = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local stored = redis.call('HMGET', KEYS[1], 'now', 'previous', 'current')
local last, previous, current = tonumber(stored[1]) or now, tonumber(stored[2]) or 0, tonumber(stored[3]) or 0
-- Unlike the % operator, fmod is exact.
local function get_window_offset(time) return math.fmod(math.fmod(time, period) + period, period) end

if last - now > period then return { 0, last, previous, current, last - now - period } end
now = math.max(now, last)
local window_distance = (now - get_window_offset(now)) - (last - get_window_offset(last))
if window_distance > 0 then
  previous, current = window_distance == period and current or 0, 0
end
local allowed = previous * (period - get_window_offset(now)) <= (limit - current - 1) * period and 1 or 0
redis.call('HSET', KEYS[1], 'now', string.format('%.0f', now), 'previous', previous, 'current', current + allowed)
redis.call('PEXPIRE', KEYS[1], ARGV[4])
return { allowed, now, previous, current, 0 }
