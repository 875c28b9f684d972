//! The points of one chart, in bounded memory.

/// A series is downsampled whenever it has this many buckets.
const MAX_BUCKETS: u64 = 8 << 10;

#[derive(Clone, Copy)]
pub struct Point {
    /// A time, or a row number.
    pub x: i64,
    pub y: f64,
}

/// The points of one chart, downsampled to buckets of consecutive points.
#[derive(Default)]
pub struct Series {
    buckets: Vec<Bucket>,
    pub bucket_len_log2: u32,
    point_count: u64,
}

/// The extremes of consecutive points, so that downsampling preserves spikes.
#[derive(Clone, Copy)]
struct Bucket {
    min: Point,
    max: Point,
}

impl Bucket {
    fn merge(self, next: Self) -> Self {
        Self {
            min: if next.min.y < self.min.y {
                next.min
            } else {
                self.min
            },
            max: if next.max.y >= self.max.y {
                next.max
            } else {
                self.max
            },
        }
    }
}

impl Series {
    pub fn push(&mut self, point: Point) {
        if self.point_count >> self.bucket_len_log2 == MAX_BUCKETS {
            let pairs = self.buckets.chunks(2);
            self.buckets = pairs.map(|pair| pair[0].merge(pair[1])).collect();
            self.bucket_len_log2 += 1;
        }
        let new_bucket = Bucket {
            min: point,
            max: point,
        };
        let index = (self.point_count >> self.bucket_len_log2) as usize;
        match self.buckets.get_mut(index) {
            Some(bucket) => *bucket = bucket.merge(new_bucket),
            None => self.buckets.push(new_bucket),
        }
        self.point_count += 1;
    }

    pub fn to_sorted_points(&self) -> Vec<Point> {
        let buckets = self.buckets.iter();
        let mut points = Vec::from_iter(buckets.flat_map(|bucket| [bucket.min, bucket.max]));
        points.sort_by_key(|point| point.x);
        points
    }
}
